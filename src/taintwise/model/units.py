"""Durations, shares, times and versions, as a policy, a flag or the API spells them."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from taintwise.model.errors import InputError

_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h)"
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_LAST_MOMENT = 253_402_300_799  # of the year 9999
DURATION_PATTERN = rf"0|(?:{_PART})+"
SHARE_PATTERN = r"[0-9]{1,9}%?"
LIMIT_PATTERN = r"[0-9]{1,9}(?:%(?: up to [0-9]{1,9})?)?"


class Duration(float):
    """Seconds, spelt as in Go: `90s`, `1h30m`."""

    @classmethod
    def parse(cls, text: str) -> "Duration":
        if not re.fullmatch(DURATION_PATTERN, text):
            raise InputError(f"{text!r} is not a duration, such as 30s, 5m or 1h30m")
        return cls(sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_PART, text)))

    def __str__(self) -> str:
        hours, rest = divmod(round(self, 3), 3600)
        minutes, seconds = divmod(rest, 60)
        parts = ((f"{hours:.0f}", "h"), (f"{minutes:.0f}", "m"), (f"{seconds:g}", "s"))
        return "".join(number + unit for number, unit in parts if number != "0") or "0s"


class IntOrPercent:
    """A count, or a percentage of some total."""

    __slots__ = ("amount", "is_percent", "up_to")

    def __init__(self, amount: int, is_percent: bool = False, up_to: int | None = None) -> None:
        self.amount = amount
        self.is_percent = is_percent
        self.up_to = up_to  # the most that a limit's percentage comes to

    @classmethod
    def parse(cls, text: str) -> "IntOrPercent":
        if not re.fullmatch(SHARE_PATTERN, text):
            raise InputError(f"{text!r} is not a count or a percentage, such as 3 or 10%")
        return cls(int(text.rstrip("%")), text.endswith("%"))

    @classmethod
    def parse_limit(cls, text: str) -> "IntOrPercent":
        """Also `10% up to 3`."""
        if not re.fullmatch(LIMIT_PATTERN, text):
            return cls.parse(text)
        share, _, count = text.partition(" up to ")
        return cls.parse(share).stricter(cls.parse(count or share))

    def stricter(self, other: "IntOrPercent") -> "IntOrPercent":
        """The limit that is the lower of the two for every total."""
        percents = [each.amount for each in (self, other) if each.is_percent]
        counts = (each.up_to if each.is_percent else each.amount for each in (self, other))
        count = min((each for each in counts if each is not None), default=None)
        if count is not None and not (count and percents):
            return IntOrPercent(count)
        return IntOrPercent(min(percents), True, count)

    def rounded_down(self, total: int) -> int:
        share = self.amount * total // 100 if self.is_percent else self.amount
        return share if self.up_to is None else min(share, self.up_to)

    def rounded_up(self, total: int) -> int:
        return math.ceil(self.amount * total / 100) if self.is_percent else self.amount

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IntOrPercent) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        share = f"{self.amount}%" if self.is_percent else str(self.amount)
        return share if self.up_to is None else f"{share} up to {self.up_to}"

    def __repr__(self) -> str:
        return f"IntOrPercent.parse_limit({str(self)!r})"


@lru_cache(maxsize=4096)
def epoch_seconds(timestamp: str) -> float | None:
    """None for a time that is absent or cannot be read."""
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def timestamp(moment: float, precision: Literal["seconds", "microseconds"] = "seconds") -> str:
    """As the API writes a Time or a MicroTime."""
    moment = min(max(moment, 0), _LAST_MOMENT)
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def minor_version(text: str) -> tuple[int, ...]:
    """`v1.35.0-eks-1` is (1, 35). Empty if it is not a version."""
    found = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})", text)
    return tuple(map(int, found.groups())) if found else ()
