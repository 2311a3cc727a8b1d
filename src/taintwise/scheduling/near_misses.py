"""Finds near misses: tolerations that were probably meant for a taint, but have the wrong key, value or effect."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.taints import CONTROL_PLANE_KEYS, known_taint
from taintwise.model.errors import closest_matches
from taintwise.model.taints import COMPARISONS, NO_EXECUTE, Taint, Toleration, Tolerations
from taintwise.scheduling.tolerations import matches

# The parts of a key that number things of one kind, as in pool-1 and pool-2, or team-a and team-b.
_SERIAL = re.compile(r"[0-9]+|(?<=[._-])[a-z]$")


class NearMiss(Struct, frozen=True):
    """A toleration that almost matches a taint, and its correction."""

    position: int  # the toleration's position in the pod's list
    field: str  # the field that differs: key, value or effect
    text: str  # such as "tolerates gpu=present, but the taint is gpu=true"
    corrected: Toleration  # the corrected toleration


@lru_cache(maxsize=4096)
def near_miss(tolerations: Tolerations, taint: Taint, in_use: tuple[Taint, ...] = ()) -> NearMiss | None:
    """Return the toleration that comes closest to matching an untolerated taint, or None if none is close.

    `in_use` holds the taints that exist in the cluster. A toleration that matches one of them is no mistake, so a
    correction must still match that taint.
    """
    for find_mistake in (_wrong_effect, _wrong_value, _wrong_key):
        for position, toleration in enumerate(tolerations):
            # A toleration that matches can only have failed because of its operator. Another rule reports that.
            if not toleration.key or matches(toleration, taint):
                continue
            miss = find_mistake(position, toleration, taint)
            if miss is None:
                continue
            if not any(matches(toleration, other) and not matches(miss.corrected, other) for other in in_use):
                return miss
            # Changing the effect would lose a taint in use, but a toleration with no effect matches both taints.
            if find_mistake is _wrong_effect and toleration.seconds is None:
                return replace(miss, corrected=replace(toleration, effect=""))
    return None


def _wrong_effect(position: int, toleration: Toleration, taint: Taint) -> NearMiss | None:
    """Return a near miss if the toleration would match the taint with another effect."""
    corrected = replace(toleration, effect=taint.effect, seconds=None)
    # Nearly every pod tolerates not-ready:NoExecute and the like for a time. That is not meant for NoSchedule.
    is_timeout = toleration.effect == NO_EXECUTE and toleration.key.startswith("node.kubernetes.io/")
    if is_timeout or not matches(corrected, taint):
        return None
    text = f"tolerates {taint.key} with the effect {toleration.effect}, but the taint's effect is {taint.effect}"
    return NearMiss(position, "effect", text, corrected)


def _wrong_value(position: int, toleration: Toleration, taint: Taint) -> NearMiss | None:
    """Return a near miss if the toleration has the taint's key, but does not accept its value."""
    if toleration.key != taint.key or toleration.value == taint.value or toleration.operator == "Exists":
        return None
    if toleration.operator in COMPARISONS:
        direction = "above" if toleration.operator == "Gt" else "below"
        tolerated = f"{taint.key} {direction} {toleration.value}"
    elif toleration.value:
        tolerated = f"{taint.key}={toleration.value}"
    else:
        tolerated = f"{taint.key} only with an empty value"
    actual = f"is {taint.pair}" if taint.value else "has no value"
    # A toleration that matched every effect still does so after the correction.
    effect = taint.effect if toleration.effect else ""
    corrected = Toleration.of(replace(taint, effect=effect), toleration.seconds)
    return NearMiss(position, "value", f"tolerates {tolerated}, but the taint {actual}", corrected)


def _wrong_key(position: int, toleration: Toleration, taint: Taint) -> NearMiss | None:
    """Return a near miss if the toleration's key looks like a mistake for the taint's key."""
    if toleration.key == taint.key or not _is_meant_for(toleration.key, taint.key):
        return None
    corrected = replace(toleration, key=taint.key)
    text = f"tolerates {toleration.key}, but the taint's key is {taint.key}"
    return NearMiss(position, "key", text, corrected if matches(corrected, taint) else Toleration.of(taint))


def _is_meant_for(written: str, key: str) -> bool:
    """Return whether the `written` key is probably a typo for `key`, or its old or unprefixed form."""
    if written in CONTROL_PLANE_KEYS and key in CONTROL_PLANE_KEYS:
        return True
    # Keys that differ only in their numbers, or by a letter at the end, name two things of one kind.
    if known_taint(written) or _SERIAL.sub("", written) == _SERIAL.sub("", key):
        return False
    prefix, _, name = written.rpartition("/")
    key_prefix, _, key_name = key.rpartition("/")
    if name == key_name:
        return not (prefix and key_prefix) or bool(closest_matches(prefix, [key_prefix], cutoff=0.85))
    # A shared prefix would make any two names look alike.
    return prefix == key_prefix and bool(closest_matches(name, [key_name], cutoff=0.85))
