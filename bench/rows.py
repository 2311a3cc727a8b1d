"""A row of the table, and the check that comes before any figure counts."""

from typing import NamedTuple

_LAYOUT = "{:<64} {:>9} {:>9} {:>7}  {:<16} {}"
HEADER = _LAYOUT.format("Work", "Measured", "Baseline", "Ratio", "Target", "").rstrip()
_DIGITS = {"s": 2, "ms": 1, "MB": 0, "%": 2, "pods": 0}


class WrongAnswerError(Exception):
    pass


class Row(NamedTuple):
    work: str
    unit: str
    measured: float
    baseline: float | None = None
    target: str = ""
    is_met: bool | None = None

    def __str__(self):
        ratio = f"{self.measured / self.baseline:.2f}x" if self.baseline else ""
        verdict = {True: "met", False: "MISSED", None: ""}[self.is_met]
        figures = map(self._figure, (self.measured, self.baseline))
        return _LAYOUT.format(self.work, *figures, ratio, self.target, verdict).rstrip()

    def _figure(self, value):
        return "" if value is None else f"{value:.{_DIGITS[self.unit]}f} {self.unit}"


def against(work, unit, measured, baseline, most):
    """`most` is the largest ratio that meets the target."""
    return Row(work, unit, measured, baseline, f"at most {most:.3g}x", measured <= most * baseline)


def under(work, unit, measured, limit):
    return Row(work, unit, measured, None, f"under {limit:g} {unit}", measured < limit)


def expect(what, found, planted):
    """Two collections must have the same members."""
    found, planted = set(found), set(planted)
    extra, missing = sorted(found - planted), sorted(planted - found)
    if extra or missing:
        raise WrongAnswerError(f"{what}: {len(extra)} too many {extra[:5]}, and {len(missing)} missing {missing[:5]}")
