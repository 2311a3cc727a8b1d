"""`tolerates`: the rule that matches tolerations to a taint, for use from Python."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from taintwise.model.errors import InputError
from taintwise.model.taints import COMPARISONS, EFFECTS, EQUAL, EXISTS, Taint, Toleration, parse_taint
from taintwise.scheduling.tolerations import matches

_Entry = TypeVar("_Entry", Taint, Toleration)
_OPERATORS = (EQUAL, EXISTS, *COMPARISONS)


def tolerates(
    tolerations: Iterable[Toleration | Mapping[str, Any]] | Toleration | Mapping[str, Any] | None,
    taint: Taint | Mapping[str, Any] | str,
) -> bool:
    """Return whether any of the tolerations matches the taint.

    Both can be written as in a manifest, and the taint also as for `kubectl taint`. For example,
    `tolerates([{"key": "gpu", "operator": "Exists"}], "gpu=a100:NoSchedule")` is true.
    Raise InputError for an unknown field, operator or effect, because a typo would silently change the answer.
    """
    if isinstance(tolerations, Toleration | Mapping):
        tolerations = [tolerations]
    parsed_taint = _parse_taint(taint)
    parsed_tolerations = [_parse_toleration(toleration) for toleration in tolerations or ()]
    return any(matches(toleration, parsed_taint) for toleration in parsed_tolerations)


def _parse_taint(written: Taint | Mapping[str, Any] | str) -> Taint:
    """Convert the caller's taint, such as `gpu=true:NoSchedule` or a dict. Raise InputError if it is invalid."""
    if isinstance(written, str):
        return parse_taint(written)
    if isinstance(written, Mapping):
        # A taint that is copied from a live node may have timeAdded, which plays no part in matching.
        written = {name: value for name, value in written.items() if name != "timeAdded"}
    taint = _convert(written, Taint)
    if not taint.key or taint.effect not in EFFECTS:
        raise InputError(f"a taint needs a key and one of the effects {', '.join(EFFECTS)}")
    return taint


def _parse_toleration(written: Toleration | Mapping[str, Any]) -> Toleration:
    """Convert the caller's toleration. Raise InputError if it is invalid."""
    toleration = _convert(written, Toleration)
    if toleration.operator and toleration.operator not in _OPERATORS:
        raise InputError(f"{toleration.operator!r} is not an operator: use one of {', '.join(_OPERATORS)}")
    if toleration.effect and toleration.effect not in EFFECTS:
        raise InputError(f"{toleration.effect!r} is not an effect: use one of {', '.join(EFFECTS)}")
    return toleration


def _convert(written: object, entry_type: type[_Entry]) -> _Entry:
    """Convert a dict to a Taint or a Toleration. Raise InputError if a field has the wrong type."""
    if isinstance(written, Mapping):
        # As for the API server, a null field is the same as an absent field.
        written = {name: value for name, value in written.items() if value is not None}
    try:
        return msgspec.convert(written, entry_type)
    except msgspec.ValidationError as error:
        raise InputError(f"this is not a valid {entry_type.__name__.lower()}: {error}") from None
