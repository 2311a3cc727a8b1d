"""Checks the `tolerations` keys in the values.yaml of a chart in the repository against the chart's templates.

These mistakes belong to the chart as a whole. `own_charts.py` checks each of the chart's workloads.
"""

import re
from collections.abc import Iterator

from taintwise.formats.documents import dig
from taintwise.formats.text import decode_leniently
from taintwise.model.cluster import SourceError
from taintwise.model.origins import FieldError, FieldPath, FieldRef, Origin, OriginKind, format_field_path
from taintwise.model.workloads import ObjectRef
from taintwise.sources.helm.chart_files import alias_of
from taintwise.sources.helm.installed_chart import InstalledChart
from taintwise.sources.helm.value_lists import misspelt_keys
from taintwise.sources.helm.value_references import (
    may_be_read,
    mismatched_conditions,
    own_templates,
    text_that_may_read_values,
)
from taintwise.sources.helm.values import Values, keys_ending_in

CHART_RULE = "tolerations-not-configurable"


def condition_errors(installed: InstalledChart) -> Iterator[SourceError]:
    """Yield a warning for each template that tests one workload's tolerations, and writes those of another."""
    chart = installed.built.chart
    for path, template in own_templates(installed.built).items():
        for tested, written, line in mismatched_conditions(template):
            message = f"The template tests the value {tested}, but then writes the value {written}."
            place = FieldRef(Origin(OriginKind.HELM, str(chart.folder / path), line))
            error = FieldError(CHART_RULE, place, message, "Use the same value in both lines.")
            yield SourceError(ObjectRef("Chart", "", chart.name), error)


def ignored_value_errors(installed: InstalledChart) -> Iterator[SourceError]:
    """Yield a warning for each `tolerations` key in the chart's values.yaml that no template reads."""
    built = installed.built
    defaults = Values(built.chart.values)
    # The rule unused-value checks what a chart passes to its subcharts.
    for_subcharts = {"exports", *built.subcharts}
    for dependency in built.chart.dependencies:
        for_subcharts |= {"global", alias_of(dependency), str(dependency.get("name"))}
    template_text = text_that_may_read_values(built)
    values_text = decode_leniently(built.contents.get("values.yaml", b""))
    misspelt = list(misspelt_keys(defaults.merged))
    suspects = []
    for key in [*keys_ending_in("tolerations", defaults.merged), *misspelt]:
        is_list = isinstance(dig(defaults.merged, *key), list) or dig(defaults.merged, *key) == {}
        # A YAML anchor can copy the value to a key that a template does read.
        has_anchor = any(re.search(rf"{re.escape(str(step))}: +&", values_text) for step in key)
        if is_list and key[0] not in for_subcharts and not has_anchor and not may_be_read(key, template_text):
            suspects.append(key)
    # The text of a packed library chart is not known, so a probe has the last word.
    reached = installed.probe(suspects) if suspects else None
    for key, objects in (reached or {}).items():
        if not objects:
            message = f"No template reads the value {format_field_path(key)}, so setting the value has no effect."
            hint = "Use the value in the pod spec that it is meant for, or remove the value."
            if key in misspelt:
                hint = f"Rename {key[-1]} to tolerations."
            error = FieldError(CHART_RULE, _place_in(defaults, key), message, hint)
            yield SourceError(ObjectRef("Chart", "", built.chart.name), error)


def _place_in(defaults: Values, key: FieldPath) -> FieldRef:
    """Return the place of a key in the chart's values.yaml."""
    return FieldRef(Origin(OriginKind.FILE, defaults.locate(key).file, locator=defaults), key)


def mapping_default_errors(installed: InstalledChart, list_keys: set[FieldPath]) -> Iterator[SourceError]:
    """Yield a note for each default such as `tolerations: {}`, where the pod needs a list."""
    chart = installed.built.chart
    defaults = Values(chart.values)
    for key in sorted(list_keys):
        if dig(defaults.merged, *key) == {}:
            name = format_field_path(key)
            message = f"The default of {name} is a mapping, but the API server accepts only a list of tolerations."
            error = FieldError(CHART_RULE, _place_in(defaults, key), message, f"Write `{key[-1]}: []`.")
            yield SourceError(ObjectRef("Chart", "", chart.name), error, is_note=True)
