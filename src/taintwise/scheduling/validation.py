"""The API server's validation of tolerations and taints, with a hint for each mistake."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from taintwise.model.errors import closest_matches
from taintwise.model.taints import COMPARISONS, EFFECTS, EQUAL, EXISTS, NO_EXECUTE, Taint, Toleration
from taintwise.scheduling.tolerations import comparison_number

_NAME = re.compile(r"([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]")
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_NAME_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or a digit at each end"


class InvalidField(Struct, frozen=True):
    """One field of a toleration or a taint that the API server would refuse."""

    field: str  # the field's name in a manifest, such as tolerationSeconds
    problem: str  # what is wrong
    hint: str  # what to write instead
    should_be: str | None = None  # the correct value of the field, if it is certain


def _is_name(text: str) -> bool:
    """Return whether the text is valid as the part of a label key after the slash, or as a non-empty label value."""
    return len(text) <= 63 and _NAME.fullmatch(text) is not None


def is_label_key(key: str) -> bool:
    """Return whether this is a valid key for a label or a taint, such as `example.com/gpu`."""
    prefix, slash, name = key.rpartition("/")
    is_domain = len(prefix) <= 253 and all(_DNS_LABEL.fullmatch(label) for label in prefix.split("."))
    return _is_name(name) and (is_domain or not slash)


def is_label_value(value: str) -> bool:
    """Return whether this is a valid value for a label or a taint. An empty value is valid."""
    return not value or _is_name(value)


def _bad_key(key: str) -> InvalidField:
    """Describe a key with invalid syntax, with a hint that gives the rule for keys."""
    hint = f"A key is an optional lower-case domain and '/', then {_NAME_RULE}."
    return InvalidField("key", f"{key!r} is not a valid key", hint)


def _bad_value(value: str) -> InvalidField:
    """Describe a value with invalid syntax, with a hint that gives the rule for values."""
    return InvalidField("value", f"{value!r} is not a valid value", f"A value is {_NAME_RULE}.")


def _unsupported(field: str, written: str, supported: Sequence[str]) -> InvalidField:
    """Describe an effect or an operator that does not exist, and suggest the value that was probably meant."""
    problem = f"{written!r} is not a valid {field}"
    # Separators are dropped, so that no_schedule is recognised as NoSchedule.
    close = closest_matches(re.sub("[_ -]", "", written), supported, count=1, cutoff=0.8)
    if close:
        return InvalidField(field, problem, f"Write {close[0]}.", should_be=close[0])
    return InvalidField(field, problem, f"Write one of {', '.join(supported)}.")


def toleration_problems(toleration: Toleration, comparisons: bool = False) -> Iterator[InvalidField]:
    """Yield each reason why the API server would refuse the toleration.

    `comparisons` says whether the feature gate TaintTolerationComparisonOperators is on.
    """
    if toleration.key and not is_label_key(toleration.key):
        yield _bad_key(toleration.key)
    yield from _operator_problems(toleration, comparisons)
    if toleration.effect and toleration.effect not in EFFECTS:
        yield _unsupported("effect", toleration.effect, EFFECTS)
    elif toleration.seconds is not None and toleration.effect != NO_EXECUTE:
        hint = "Remove tolerationSeconds, or set the toleration's effect to NoExecute."
        yield InvalidField("tolerationSeconds", "tolerationSeconds needs the effect NoExecute", hint)


def _operator_problems(toleration: Toleration, comparisons: bool) -> Iterator[InvalidField]:
    """Yield the first problem with the toleration's operator, or with the key or value that it needs."""
    operator, value = toleration.operator, toleration.value
    if operator in COMPARISONS and not comparisons:
        hint = (
            "The feature gate exists from Kubernetes 1.35. If it is on in your cluster, set "
            "cluster.featureGates.TaintTolerationComparisonOperators in the policy."
        )
        yield InvalidField("operator", f"the operator {operator} needs a feature gate that is off by default", hint)
    elif operator not in ("", EQUAL, EXISTS, *COMPARISONS):
        yield _unsupported("operator", operator, (EQUAL, EXISTS))
    elif not toleration.key and operator != EXISTS:
        yield InvalidField("operator", "a toleration with no key needs the operator Exists", "Add the taint's key.")
    elif operator == EXISTS and value:
        yield InvalidField(
            "value", "the operator Exists takes no value", "Remove the value, or use the operator Equal."
        )
    elif operator in COMPARISONS:
        if comparison_number(value) is None:
            yield InvalidField(
                "value", f"{operator} needs a whole number, not {value!r}", "Write a whole number with no leading zero."
            )
    elif not is_label_value(value):
        yield _bad_value(value)


def taint_problems(taints: Sequence[Taint]) -> Iterator[tuple[int, InvalidField]]:
    """Yield each reason why the API server would refuse a node's taints, with the position of the taint."""
    seen = set()
    for position, taint in enumerate(taints):
        if not taint.key:
            yield position, InvalidField("key", "a taint needs a key", "Add a key.")
        elif not is_label_key(taint.key):
            yield position, _bad_key(taint.key)
        if not is_label_value(taint.value):
            yield position, _bad_value(taint.value)
        if not taint.effect:
            yield position, InvalidField("effect", "a taint needs an effect", f"Add one of {', '.join(EFFECTS)}.")
        elif taint.effect not in EFFECTS:
            yield position, _unsupported("effect", taint.effect, EFFECTS)
        if (taint.key, taint.effect) in seen:
            problem = f"two taints have the key {taint.key} and the effect {taint.effect}"
            yield (
                position,
                InvalidField("key", problem, "Give each taint its own key. Different values are not enough."),
            )
        seen.add((taint.key, taint.effect))
