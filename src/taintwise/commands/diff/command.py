"""The Python entry point of `taintwise diff`."""

from collections.abc import Sequence

from msgspec.structs import replace

from taintwise.commands.common.scope import Scope
from taintwise.commands.diff.compare import compare
from taintwise.commands.diff.result import DiffResult
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.model.unread import Unread, UnreadError, unread_error_suffix


def diff(old: Inventory, new: Inventory, *, namespace: str | None = None, selector: str | None = None) -> DiffResult:
    """Compare where each workload can run, and what a drain, a node failure and a node's boot do to the workload.

    A workload that was checked on the old side and cannot be read on the new side is a regression.

    Args:
        old: The input before the change, as `load` or `load_version` returns it.
        new: The input after the change.
        namespace: Compare only the workloads in this namespace.
        selector: Compare only the workloads that match this label selector, such as `app=web`.

    Raises:
        InputError: An input file is broken, or there is nothing to compare. "No regression" would then mean nothing.
    """
    # `load` reports an unreadable source as an error if the user named it, or if it is the only input.
    # On the new side such a source may be a regression, so the comparison goes ahead.
    unreadable = [error.unread for error in new.errors if isinstance(error, UnreadError)]
    if old.errors:
        raise old.errors[0]
    if len(unreadable) < len(new.errors):
        raise new.errors[0]

    result = compare(old, _with_unread(new, unreadable), Scope.parse(namespace, selector))
    if new.errors and not result.has_regressed:
        raise new.errors[0]
    if not (result.workloads or result.pools or (_has_node_pool(old) and _has_node_pool(new))):
        raise _nothing_to_compare(result.unread)
    return result


def _nothing_to_compare(unread: Sequence[Unread]) -> InputError:
    """Return the error for two sides without workloads, with the step that most likely brings the workloads in."""
    if any("taintwise pull" in entry.hint for entry in unread):
        cause = "neither side has a workload that could be read; run `taintwise pull` to download the remote sources"
    else:
        cause = "neither side has a workload; use -f to add the workloads that both sides share"
    return InputError(f"nothing to compare: {cause}{unread_error_suffix(unread)}")


def _has_node_pool(inventory: Inventory) -> bool:
    """Return whether the input has a Karpenter NodePool. "No node is replaced" is an answer even without workloads."""
    return any(pool.disruption for cluster in inventory.clusters for pool in cluster.pools)


def _with_unread(inventory: Inventory, unread: list[Unread]) -> Inventory:
    """Return the inventory with these unreadable sources added to the `unread` list of its first cluster."""
    first, *others = inventory.clusters
    first = replace(first, unread=(*first.unread, *unread))
    return replace(inventory, clusters=(first, *others))
