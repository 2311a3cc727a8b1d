"""Decides whether a missing workload or node pool was removed, or only cannot be read on the new side."""

from collections import Counter
from pathlib import PurePath

from taintwise.model.cluster import Inventory
from taintwise.model.unread import Unread, UnreadKind
from taintwise.model.workloads import Workload


def unread_identity(unread: Unread) -> object:
    """Return a key that identifies an unreadable source on both sides, even in different folders or revisions."""
    return unread.kind, unread.cause, unread.object, _path(unread.location.file).name


def why_unreadable(workload: Workload, old: Inventory, new: Inventory) -> str:
    """Return a sentence on why a workload that is missing from the new side may still exist, or an empty string.

    Nothing shows what an unread source contains. A manifest may have moved into a chart that does not render, for
    example. So any source that only the new side leaves unread may hide the workload.
    """
    unread_before = Counter((unread_identity(unread), _is_source_of(unread, workload)) for unread in old.unread)
    newly_unread = []
    for unread in new.unread:
        if unread.kind is UnreadKind.TEMPLATE and unread.object != str(workload.ref) and _was_read(unread, new):
            continue
        key = unread_identity(unread), _is_source_of(unread, workload)
        if unread_before[key]:
            unread_before[key] -= 1
        elif unread.kind is not UnreadKind.POOL or workload.managed_by:
            newly_unread.append(unread)
    if newly_unread:
        likeliest = max(newly_unread, key=lambda unread: _is_source_of(unread, workload))
        return f"The workload may still be in {likeliest.location.file}, which was not read: {likeliest.cause}."
    if patterns := sorted(_excluded(new) - _excluded(old)):
        return f"The workload may still exist, because the policy now excludes {', '.join(patterns)}."
    return ""


def why_pools_unreadable(old: Inventory, new: Inventory) -> str:
    """Return a sentence on why a pool that is missing from the new side may still exist, or an empty string."""
    unread_before = Counter(unread_identity(unread) for unread in old.unread)
    for unread in new.unread:
        if unread_before[unread_identity(unread)]:
            unread_before[unread_identity(unread)] -= 1
        elif unread.may_define_nodes or unread.kind not in (UnreadKind.TEMPLATE, UnreadKind.CUSTOM_RESOURCE):
            return f"The pool's definition may still be in {unread.location.file}, which was not read: {unread.cause}."
    if patterns := sorted(_excluded(new) - _excluded(old)):
        return f"The pool's definition may still exist, because the policy now excludes {', '.join(patterns)}."
    return ""


def _was_read(unread: Unread, inventory: Inventory) -> bool:
    """Return whether the entry is about a workload that was read, although some of its values are unknown.

    Such an entry cannot be the reason why another workload is missing.
    """
    for cluster in inventory.clusters:
        if any(str(workload.ref) == unread.object for workload in cluster.workloads):
            return True
    return False


def _is_source_of(unread: Unread, workload: Workload) -> bool:
    """Return whether the unread source has the name of the workload's file, chart, kustomization or release."""
    origin = workload.origin
    if unread.object and unread.object in (origin.release, str(workload.ref)):
        return True
    return _path(origin.root or origin.file).name in _path(unread.location.file).parts


def _path(name: str) -> PurePath:
    """Return a path without the `REV:` that a file of a git revision has."""
    return PurePath(name.rpartition(":")[2])


def _excluded(inventory: Inventory) -> set[str]:
    """Return the `exclude` patterns of the policies of all clusters."""
    return {pattern for cluster in inventory.clusters for pattern in cluster.policy.exclude}
