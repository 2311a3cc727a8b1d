"""Pairs the Helm releases of the old side and the new side. Each overlay or cluster may have a release of one name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import PurePath

from taintwise.model.releases import DeclaredRelease
from taintwise.model.workloads import ObjectRef

ReleasePair = tuple[DeclaredRelease, DeclaredRelease]


def release_pairs(old: Sequence[DeclaredRelease], new: Sequence[DeclaredRelease]) -> Iterator[ReleasePair]:
    """Yield each release of the old side with the same release of the new side. Added and removed ones are left out."""
    old_by_ref, new_by_ref = _by_ref(old), _by_ref(new)
    for ref, old_releases in old_by_ref.items():
        candidates = sorted(product(old_releases, new_by_ref.get(ref, [])), key=_likeness, reverse=True)
        paired: set[DeclaredRelease] = set()
        pairs = []
        for pair in candidates:
            if paired.isdisjoint(pair):
                paired.update(pair)
                pairs.append(pair)
        # Overlays that give a base's release the same values share one record. If a change makes one overlay differ,
        # that side has a second record, which is declared at the same place.
        places = {(before.location, after.location) for before, after in pairs}
        for before, after in candidates:
            if not paired.issuperset((before, after)) and (before.location, after.location) in places:
                paired.update((before, after))
                pairs.append((before, after))
        yield from pairs


def _by_ref(releases: Sequence[DeclaredRelease]) -> dict[ObjectRef, list[DeclaredRelease]]:
    by_ref = defaultdict(list)
    for release in releases:
        by_ref[release.ref].append(release)
    return by_ref


def _likeness(pair: ReleasePair) -> tuple[int, int, bool]:
    """Rank a pair by the paths of its declarations, then by its values files, and then by its tolerations."""
    before, after = pair
    in_values = 0
    for old_place, new_place in zip(before.values_at, after.values_at, strict=False):
        in_values += common_suffix_length(old_place.file, new_place.file)
    old_lists, new_lists = ([written.tolerations for written in release.unrendered] for release in pair)
    return common_suffix_length(before.location.file, after.location.file), in_values, old_lists == new_lists


def common_suffix_length(first: str, second: str) -> int:
    """Return how many parts at the end of two paths are equal. The `REV:` before a file of a revision is ignored."""
    first_parts, second_parts = (PurePath(path.rpartition(":")[2]).parts for path in (first, second))
    length = 0
    for first_part, second_part in zip(reversed(first_parts), reversed(second_parts), strict=False):
        if first_part != second_part:
            break
        length += 1
    return length
