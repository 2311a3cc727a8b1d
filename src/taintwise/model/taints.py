"""Taints and tolerations as values. What matches what is decided in `scheduling.tolerations`."""

from typing import Any

from msgspec import Struct, field

from taintwise.model.errors import InputError

NO_SCHEDULE = "NoSchedule"
PREFER_NO_SCHEDULE = "PreferNoSchedule"
NO_EXECUTE = "NoExecute"
EFFECTS = (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE)

EQUAL = "Equal"
EXISTS = "Exists"
COMPARISONS = ("Gt", "Lt")


class Taint(Struct, frozen=True, cache_hash=True, order=True, omit_defaults=True, forbid_unknown_fields=True):
    key: str
    value: str = ""
    effect: str = ""

    @property
    def is_hard(self) -> bool:
        """Whether the scheduler refuses a pod that does not tolerate it."""
        return self.effect in (NO_SCHEDULE, NO_EXECUTE)

    @property
    def pair(self) -> str:
        """`key=value`, or the key alone."""
        return f"{self.key}={self.value}" if self.value else self.key

    def __str__(self) -> str:
        return f"{self.pair}:{self.effect}" if self.effect else self.pair

    def manifest(self) -> dict[str, str]:
        fields = {"key": self.key, "value": self.value, "effect": self.effect}
        return {name: value for name, value in fields.items() if value}


class Toleration(Struct, frozen=True, cache_hash=True, omit_defaults=True, forbid_unknown_fields=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    seconds: int | None = field(default=None, name="tolerationSeconds")

    @classmethod
    def of(cls, taint: Taint, seconds: int | None = None) -> "Toleration":
        """The entry that a person would write to tolerate this taint."""
        return cls(taint.key, EQUAL if taint.value else EXISTS, taint.value, taint.effect, seconds)

    @property
    def is_blanket(self) -> bool:
        return not self.key and self.operator == EXISTS

    def __str__(self) -> str:
        """The entry as flow-style YAML that can be pasted into a manifest."""
        fields = self.manifest() | ({"value": f'"{self.value}"'} if self.value else {})
        return "{" + ", ".join(f"{name}: {value}" for name, value in fields.items()) + "}"

    def manifest(self) -> dict[str, Any]:
        fields = {"key": self.key, "operator": self.operator, "value": self.value, "effect": self.effect}
        written: dict[str, Any] = {name: value for name, value in fields.items() if value}
        return written if self.seconds is None else written | {"tolerationSeconds": self.seconds}


Tolerations = tuple[Toleration, ...]


def split_taint(text: str) -> Taint:
    """Read `key=value:Effect` without judging it. The value and the effect may be absent."""
    pair, _, effect = text.strip().partition(":")
    key, _, value = pair.partition("=")
    return Taint(key, value, effect)


def parse_taint(text: str) -> Taint:
    """Read a taint as `kubectl taint` takes it."""
    taint = split_taint(text)
    if not taint.key or taint.effect not in EFFECTS:
        raise InputError(f"{text!r} is not a taint: write key=value:Effect, with one of {', '.join(EFFECTS)}")
    return taint
