"""Read and validate a pool's taints, in each of the forms that tools use for them.

Taints are validated in the source's own spelling before they are normalised. For example, the EKS API needs
`NO_SCHEDULE`, so `NoSchedule` is a fault there.
"""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from taintwise.decode.objects.entries import taint_faults
from taintwise.decode.pools.fields import Field, first_unknown_cause
from taintwise.formats.templated import find_placeholder
from taintwise.model.errors import closest_matches
from taintwise.model.origins import FieldError, FieldRef
from taintwise.model.taints import EFFECTS, NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, split_taint
from taintwise.scheduling.validation import taint_problems

# A *spelling* maps each effect that a source accepts to the Kubernetes effect that it means.
KUBERNETES_EFFECTS = {effect: effect for effect in EFFECTS}
UPPER_CASE_EFFECTS = {"NO_SCHEDULE": NO_SCHEDULE, "PREFER_NO_SCHEDULE": PREFER_NO_SCHEDULE, "NO_EXECUTE": NO_EXECUTE}


class TaintList:
    """The taints of one pool, with their places and their faults.

    *Written* taints are in the pool's own list, and are validated together. *Added* taints come from the provider or
    from another list. A misspelt effect is a fault, but is then read as the intended effect, so that the same run also
    shows the taint's consequences.
    """

    def __init__(self) -> None:
        self.unknown_cause = ""
        self._written: list[tuple[Taint, FieldRef]] = []
        self._added: list[Taint] = []
        self._added_places: dict[Taint, FieldRef] = {}
        self._faults: list[FieldError] = []

    @property
    def places(self) -> dict[Taint, FieldRef]:
        """Where each taint is written. A taint that the provider adds has no place."""
        return self._added_places | dict(self._written)

    @property
    def effective(self) -> tuple[Taint, ...]:
        """The taints that the nodes get. A written taint replaces an added taint with the same key and effect."""
        written = [taint for taint, _ in self._written if taint.key and taint.effect in EFFECTS]
        taken = {(taint.key, taint.effect) for taint in written}
        added = [taint for taint in self._added if (taint.key, taint.effect) not in taken]
        return tuple(dict.fromkeys(written + added))

    def mark_unknown(self, cause: str) -> None:
        """Record that there may be more taints. An empty cause is ignored, and the first cause is kept."""
        self.unknown_cause = self.unknown_cause or cause

    def add_provider_taint(self, taint: Taint) -> None:
        """Add a taint that the provider puts on the nodes, although the pool does not list the taint."""
        self._added.append(taint)

    def add_fault(self, place: FieldRef, problem: str, hint: str) -> None:
        """Record a validation error: the provider would reject the taint at `place`."""
        self._faults.append(FieldError("invalid-taint", place, problem, hint))

    def read_entries(self, field: Field, extra: tuple[str, ...] = ()) -> None:
        """Read a YAML list of `{key, value, effect}`. `extra` names other keys that an entry may have."""
        self.mark_unknown(field.unknown_cause)
        if not field.unknown_cause:
            self._faults += taint_faults(field.value, field.place, extra)
        if not isinstance(field.value, list):
            return
        for entry in field.items():
            self.mark_unknown(entry.unknown_cause)
            if isinstance(entry.value, dict):
                self._read_entry(entry, KUBERNETES_EFFECTS)

    def read_blocks(self, field: Field, entries: list[Field], spelling: dict[str, str]) -> None:
        """Read Terraform's `{key, value, effect}` entries, which `field` contains.

        Terraform converts a number or a boolean to a string, so those types are not faults here.

        `spelling` maps each effect that the provider accepts, such as `NO_SCHEDULE`, to the Kubernetes effect.
        """
        self.mark_unknown(field.unknown_cause)
        for entry in entries:
            self.mark_unknown(entry.unknown_cause)
            for name in entry.members().keys() - {"key", "value", "effect", "id"}:
                problem = f"{name} is not a field of a taint"
                hint, key = "Rename or remove the field.", entry["key"].text()
                self._faults.append(FieldError("unknown-field", entry[name].place, problem, hint, entry_key=key))
            self._read_entry(entry, spelling)

    def read_strings(self, field: Field) -> None:
        """Read a list of `key=value:Effect` strings."""
        self.mark_unknown(field.unknown_cause)
        for entry in field.items():
            self.read_string(entry, entry.text())

    def read_mapping(self, field: Field) -> None:
        """Read a mapping from each taint key to `value:Effect`, or to an effect alone."""
        self.mark_unknown(field.unknown_cause)
        for key, entry in field.members().items():
            self.read_string(entry, f"{key}={entry.text()}" if ":" in entry.text() else f"{key}:{entry.text()}")

    def read_string(self, field: Field, text: str) -> None:
        """Read one `key=value:Effect` text that is written in `field`."""
        self.mark_unknown(field.unknown_cause)
        if not field.unknown_cause:
            place = field.place
            self._add_written(split_taint(text), place, place, KUBERNETES_EFFECTS)

    def read_flag(self, field: Field, texts: Iterable[str]) -> None:
        """Read the entries of a `--register-with-taints` flag that is written in `field`."""
        flag = TaintList()
        for text in texts:
            if placeholder := find_placeholder(text):
                flag.mark_unknown(f"{placeholder} is a placeholder; render the file first")
            else:
                flag._add_written(split_taint(text), field.place, field.place, KUBERNETES_EFFECTS)
        self.join(flag)

    def join(self, other: "TaintList") -> None:
        """Add the taints of another list for the same nodes. A taint that is in both lists is not a duplicate."""
        self.mark_unknown(other.unknown_cause)
        self._faults += other.field_errors()
        self._added += other.effective
        self._added_places |= other.places

    def _read_entry(self, entry: Field, spelling: dict[str, str]) -> None:
        """Add one taint from its key, value and effect, or mark the list unknown if a part is unknown."""
        parts = [entry[name] for name in ("key", "value", "effect")]
        if cause := first_unknown_cause(parts):
            self.mark_unknown(cause)
        else:
            key, value, effect = ("" if isinstance(part.value, dict | list) else part.text() for part in parts)
            self._add_written(Taint(key, value, effect), entry.place, parts[2].place, spelling)

    def _add_written(self, taint: Taint, place: FieldRef, effect_place: FieldRef, spelling: dict[str, str]) -> None:
        """Add a written taint. For an invalid effect, record a fault and use the closest valid effect."""
        effect = spelling.get(taint.effect)
        if effect is None:
            effect = "".join(closest_matches(re.sub("[_ -]", "", taint.effect), EFFECTS, count=1, cutoff=0.8))
            intended = [written for written, meaning in spelling.items() if meaning == effect]
            problem = f"{taint.effect!r} is not a valid effect here" if taint.effect else "a taint needs an effect"
            hint = f"Write {intended[0]}." if intended else f"Write one of {', '.join(spelling)}."
            # `fix` can replace the effect only if the effect is a field of its own, unlike in `key=value:Effect`.
            should_be = intended[0] if intended and effect_place is not place else None
            self._faults.append(
                FieldError("invalid-taint", effect_place, problem, hint, should_be=should_be, entry_key=taint.key)
            )
        self._written.append((replace(taint, effect=effect), place))

    def field_errors(self) -> Iterator[FieldError]:
        """Yield the faults that were recorded, and then the problems that the API server would report."""
        yield from self._faults
        for position, invalid in taint_problems([taint for taint, _ in self._written]):
            if invalid.field != "effect":
                taint, taint_place = self._written[position]
                place = taint_place.below(invalid.field)
                yield FieldError("invalid-taint", place, invalid.problem, invalid.hint, entry_key=taint.key)


def misspelt_taints(pool: Field) -> Iterator[FieldError]:
    """Yield a fault for a key such as `taint`, which would otherwise look like a pool without taints."""
    for name, field in pool.members().items():
        if name != "taints" and closest_matches(name, ["taints"], cutoff=0.8):
            correct_path = None if "taints" in pool.value else (*pool.path, "taints")
            yield FieldError("unknown-field", field.place, f"{name} is misspelt", "Rename it to taints.", correct_path)
