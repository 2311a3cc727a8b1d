"""Finds what a release's values show even if the chart cannot be rendered, or some values files are encrypted."""

from collections.abc import Iterator

from taintwise.decode.objects.entries import read_taints
from taintwise.decode.pools.taint_lists import UPPER_CASE_EFFECTS
from taintwise.formats.documents import dig
from taintwise.formats.templated import has_placeholder
from taintwise.model.errors import closest_matches
from taintwise.model.origins import FieldError, FieldPath, FieldRef, Origin, OriginKind
from taintwise.model.releases import UnrenderedTaints, UnusedValue
from taintwise.model.taints import EFFECTS
from taintwise.sources.helm.chart_files import BuiltChart, alias_of
from taintwise.sources.helm.value_lists import aliases_by_name, toleration_lists
from taintwise.sources.helm.values import Values, keys_ending_in


def taint_lists(values: Values) -> list[UnrenderedTaints]:
    """Return the lists of taints that values files set, such as `nodeGroups[0].taints` of a Cluster API chart."""
    lists = []
    for key in values.find_keys(_taint_keys):
        entries = dig(values.merged, *key)
        if not (isinstance(entries, list) and entries and all(dig(entry, "key") for entry in entries)):
            continue
        file = values.locate(key).file
        if not file or has_placeholder(str(entries)):
            continue
        place = FieldRef(Origin(OriginKind.FILE, file, locator=values), key)
        taints, errors = read_taints(entries), []
        for position, taint in enumerate(taints):
            # The chart may pass the taints to a cloud's API, which writes NO_SCHEDULE, or may add a default effect.
            if taint.effect and taint.effect not in (*EFFECTS, *UPPER_CASE_EFFECTS):
                message = f"The taint {taint.key} has the effect {taint.effect}, which does not exist."
                hint = f"Use one of {', '.join(EFFECTS)}."
                errors.append(FieldError("invalid-taint", place.below(position, "effect"), message, hint))
        lists.append(UnrenderedTaints(place, taints, tuple(errors)))
    return lists


def _taint_keys(data: object) -> list[FieldPath]:
    return keys_ending_in("taints", data)


def lists_outside_subcharts(built: BuiltChart, values: Values) -> Iterator[UnusedValue]:
    """Yield the lists of tolerations that a chart without templates of its own cannot pass to any subchart.

    Such a chart only wraps its subcharts. helm gives each subchart the values under the subchart's name and under
    `global`, so no other value can make a list outside those keys reach a pod.
    """
    if any(path.startswith("templates/") for path in built.contents):
        return
    subcharts = list(dict.fromkeys((*map(alias_of, built.chart.dependencies), *built.subcharts)))
    aliases = aliases_by_name(built)
    inside, outside = [], []
    for written in toleration_lists(values):
        first = str(written.place.path[0])
        is_packed = first not in aliases and any(path.startswith(f"charts/{first}-") for path in built.contents)
        if first == "global" or first in subcharts or is_packed:
            inside.append(written.entries)
        else:
            outside.append(written)
    for place, entries in outside:
        if entries in inside:  # a YAML anchor gives the list to a subchart
            continue
        key = place.path
        if alias := aliases.get(str(key[0])):
            yield UnusedValue(key, place, False, ((alias, *key[1:]),), (), alias)
        elif similar := closest_matches(str(key[0]), subcharts, cutoff=0.8):
            yield UnusedValue(key, place, False, ((similar[0], *key[1:]),), ())
        else:
            yield UnusedValue(key, place, False, ((subcharts[0], *key),) if len(subcharts) == 1 else (), ())
