"""Which tolerations match which taints. This is the only place that decides it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from taintwise.model.taints import COMPARISONS, EFFECTS, EQUAL, EXISTS, Taint, Toleration, Tolerations

_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")


def comparable(text: str) -> int | None:
    """A value as Gt and Lt read it: canonical decimal that fits 64 bits."""
    return int(text) if _DECIMAL.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def matches(toleration: Toleration, taint: Taint) -> bool:
    """Gt and Lt always work here; admission drops them where their feature gate is off."""
    if toleration.effect not in ("", taint.effect):
        return False
    if toleration.key != taint.key:
        return toleration.is_blanket
    if toleration.operator in COMPARISONS:
        number, bound = comparable(taint.value), comparable(toleration.value)
        if number is None or bound is None:
            return False
        return number > bound if toleration.operator == "Gt" else number < bound
    return toleration.operator == EXISTS or (toleration.operator in ("", EQUAL) and toleration.value == taint.value)


@lru_cache(maxsize=2048)
def first_match(tolerations: Tolerations, taint: Taint) -> int | None:
    """The position of the entry that the control plane uses for this taint."""
    return next((position for position, toleration in enumerate(tolerations) if matches(toleration, taint)), None)


def tolerates(tolerations: Tolerations, taint: Taint) -> bool:
    return first_match(tolerations, taint) is not None


def untolerated(tolerations: Tolerations, taints: Iterable[Taint]) -> list[Taint]:
    """The taints for which the scheduler would refuse the pod."""
    return list(_untolerated(tolerations, tuple(taints)))


@lru_cache(maxsize=1024)
def _untolerated(tolerations: Tolerations, taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple(taint for taint in taints if taint.is_hard and first_match(tolerations, taint) is None)


def _probes(toleration: Toleration, key: str, value: str, effect: str) -> list[Taint]:
    """Taints that stand for all those with this key; an empty value or effect stands for any."""
    number = comparable(toleration.value) if toleration.operator in COMPARISONS else None
    values = [value or toleration.value] if value or number is None else [str(number - 1), str(number + 1)]
    return [Taint(key, each, kind) for each in values for kind in ([effect] if effect else EFFECTS)]


def matches_some(toleration: Toleration, pattern: Taint) -> bool:
    """Whether it tolerates any taint like the pattern, in which an empty value or effect stands for any."""
    return any(matches(toleration, taint) for taint in _probes(toleration, pattern.key, pattern.value, pattern.effect))


def covers(wide: Toleration, narrow: Toleration) -> bool:
    """Whether `wide` matches every taint that `narrow` matches. Seconds play no part."""
    if wide.effect not in ("", narrow.effect):
        return False
    if wide.operator == EXISTS:
        return wide.key in ("", narrow.key)
    if narrow.operator in COMPARISONS and narrow.operator != wide.operator:
        return False
    reached = [taint for taint in _probes(narrow, narrow.key, "", narrow.effect) if matches(narrow, taint)]
    return narrow.operator != EXISTS and bool(reached) and all(matches(wide, taint) for taint in reached)
