"""Compares a workload's own tolerations, and says what each change does. This needs no nodes or pools.

A change here is never a regression by itself, because only the nodes show whether the taint exists.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from taintwise.commands.diff.release_pairs import release_pairs
from taintwise.commands.diff.result import Aspect, Comparison, Difference
from taintwise.model.cluster import Cluster
from taintwise.model.origins import format_field_path
from taintwise.model.releases import DeclaredRelease
from taintwise.model.taints import EQUAL, EXISTS, NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Toleration, Tolerations
from taintwise.model.workloads import Workload
from taintwise.scheduling.tolerations import covers
from taintwise.scheduling.validation import toleration_problems

_WITHOUT_TOLERATION = {
    NO_SCHEDULE: "new pods cannot be scheduled on nodes with a matching taint",
    PREFER_NO_SCHEDULE: "new pods avoid nodes with a matching taint",
    NO_EXECUTE: "its pods cannot start or stay on nodes with a matching taint",
}


def has_unknown_tolerations(workload: Workload) -> bool:
    """Return whether a placeholder, such as `${TEAM}`, stands in the workload's tolerations."""
    return any("tolerations" in path for path in workload.origin.unknown_fields)


def tolerations_difference(before: Workload, after: Workload) -> Difference | None:
    """Return how the workload's tolerations change, or None. Their order, and a default `operator`, do not count."""
    difference = _list_difference(before.template.shape.tolerations, after.template.shape.tolerations)
    if difference and (has_unknown_tolerations(before) or has_unknown_tolerations(after)):
        return replace(
            difference,
            before="unknown" if has_unknown_tolerations(before) else difference.before,
            after="unknown" if has_unknown_tolerations(after) else difference.after,
            message="The tolerations contain a placeholder, so taintwise cannot tell what the change does.",
        )
    return difference


def unrendered_release_changes(old: Cluster, new: Cluster) -> Iterator[Comparison]:
    """Yield the changed tolerations and taints in the values of Helm releases whose chart neither side could render.

    The workloads of such a release are not known, so the comparison names the release and the values key.
    """
    new_releases = _unrendered_releases(new)
    counts = Counter(release.ref for release in new_releases)
    for before, after in release_pairs(_unrendered_releases(old), new_releases):
        for key, difference in (*_toleration_changes(before, after), *_taint_changes(before, after)):
            message = (
                f"{difference.message} The chart was not rendered, so taintwise assumes that the chart reads {key}."
            )
            if counts[after.ref] > 1:
                message += f" This is the Helm release in {after.location.file}."
            differences = (replace(difference, message=message),)
            yield Comparison(object=after.ref, component=key, cluster=new.name or old.name, differences=differences)


def _toleration_changes(before: DeclaredRelease, after: DeclaredRelease) -> Iterator[tuple[str, Difference]]:
    """Yield the values key and the difference for each list of tolerations that changes."""
    old_by_key, new_by_key = _tolerations_by_key(before), _tolerations_by_key(after)
    for key in old_by_key | new_by_key:
        if difference := _list_difference(old_by_key.get(key, ()), new_by_key.get(key, ())):
            yield key, difference


def _taint_changes(before: DeclaredRelease, after: DeclaredRelease) -> Iterator[tuple[str, Difference]]:
    """Yield the values key and the difference for each list of taints that changes."""
    old_by_key, new_by_key = _taints_by_key(before), _taints_by_key(after)
    for key in old_by_key | new_by_key:
        old_taints, new_taints = old_by_key.get(key, "absent"), new_by_key.get(key, "absent")
        if old_taints != new_taints:
            message = "The taints change, and it is not known which nodes get them."
            yield (
                key,
                Difference(
                    aspect=Aspect.PLACEMENT, before=old_taints, after=new_taints, message=message, regression=False
                ),
            )


def _taints_by_key(release: DeclaredRelease) -> dict[str, str]:
    """Return the taints in a release's values that were not rendered, as sorted text, by values key."""
    by_key = {}
    for written in release.unrendered_taints:
        by_key[format_field_path(written.place.path)] = ", ".join(map(str, sorted(written.taints)))
    return by_key


def _unrendered_releases(cluster: Cluster) -> list[DeclaredRelease]:
    """Return the releases whose chart, or one of whose subcharts, was not rendered."""
    partly_rendered = {unread.object for unread in cluster.unread}
    return [release for release in cluster.releases if not release.is_rendered or str(release.ref) in partly_rendered]


def _tolerations_by_key(release: DeclaredRelease) -> dict[str, Tolerations]:
    """Return the tolerations in a release's values that were not rendered, by values key."""
    by_key = {}
    for written in release.unrendered:
        by_key[format_field_path(written.place.path)] = tuple(written.tolerations.values())
    return by_key


def _list_difference(before: Tolerations, after: Tolerations) -> Difference | None:
    """Return the entries that only one list has, with a sentence on what each entry does. Return None for none."""
    if before == after:
        return None
    old, new = _normalized(before), _normalized(after)
    removed = [toleration for toleration in old if toleration not in new]
    added = [toleration for toleration in new if toleration not in old]
    if not (removed or added):
        return None
    sentences = [_removal_sentence(toleration, new) for toleration in removed]
    sentences += [_addition_sentence(toleration, old) for toleration in added]
    message = " ".join(dict.fromkeys(filter(None, sentences)))
    return Difference(
        aspect=Aspect.TOLERATIONS,
        before=_list_text(removed),
        after=_list_text(added),
        message=message or "The pods tolerate the same taints as before.",
        regression=False,
    )


def _normalized(tolerations: Tolerations) -> list[Toleration]:
    """Return each toleration once, without `operator: Equal`, which is the default."""
    normalized = [replace(entry, operator="") if entry.operator == EQUAL else entry for entry in tolerations]
    return list(dict.fromkeys(normalized))


def _covering(tolerations: Iterable[Toleration], wanted: Toleration) -> Toleration | None:
    """Return the first toleration that matches every taint that `wanted` matches, for however long."""
    for toleration in tolerations:
        if covers(replace(toleration, seconds=None), replace(wanted, seconds=None)):
            return toleration
    return None


def _removal_sentence(removed: Toleration, remaining: list[Toleration]) -> str:
    """Say what the pods lose with a toleration. Return "" if another entry still does the same."""
    if other := _covering(remaining, removed):
        return _timeout_sentence(removed, removed.seconds, other.seconds)
    if any(covers(removed, other) for other in remaining):
        return f"The toleration of {_taints_text(removed)} is now narrower, and matches fewer taints."
    consequence = _WITHOUT_TOLERATION.get(removed.effect, _WITHOUT_TOLERATION[NO_SCHEDULE])
    return f"The workload no longer tolerates {_taints_text(removed)}, so {consequence}."


def _addition_sentence(added: Toleration, earlier: list[Toleration]) -> str:
    """Say what the pods gain with a toleration. Return "" if an earlier entry already did the same."""
    for invalid in toleration_problems(added, True):
        return f"The API server refuses the toleration {added}: {invalid.problem}."
    if other := _covering(earlier, added):
        return _timeout_sentence(added, other.seconds, added.seconds)
    duration = "" if added.seconds is None else f" for {added.seconds} s"
    return f"The workload now tolerates {_taints_text(added)}{duration}."


def _timeout_sentence(toleration: Toleration, old_seconds: int | None, new_seconds: int | None) -> str:
    """Say how `tolerationSeconds` differs between the entries for one taint. Return "" if it does not."""
    if old_seconds == new_seconds:
        return ""
    old, new = ("no time limit" if seconds is None else f"{seconds} s" for seconds in (old_seconds, new_seconds))
    return f"The toleration of {_taints_text(toleration)} changes from {old} to {new}."


def _taints_text(toleration: Toleration) -> str:
    """Describe the taints that a toleration matches, such as `team=search:NoSchedule` or `all NoExecute taints`."""
    if toleration.is_blanket:
        return f"all {toleration.effect} taints" if toleration.effect else "all taints"
    if toleration.operator == EXISTS:
        pair = toleration.key
    elif toleration.operator in ("", EQUAL):
        pair = f"{toleration.key}={toleration.value}"
    else:
        pair = f"{toleration.key} {toleration.operator} {toleration.value}"
    return f"{pair}:{toleration.effect}" if toleration.effect else pair


def _list_text(tolerations: list[Toleration]) -> str:
    return ", ".join(map(str, tolerations)) or "absent"
