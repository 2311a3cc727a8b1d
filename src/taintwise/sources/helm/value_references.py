"""Reads the text of a chart's templates, to learn which values the templates refer to.

The text also covers the parts of a chart that are turned off, which no rendering shows. Text can mislead, so each
function here gives the answer that leads to no finding when it is in doubt.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from taintwise.formats.documents import dig
from taintwise.formats.text import decode_leniently
from taintwise.model.origins import FieldPath
from taintwise.sources.helm.chart_files import BuiltChart

_CONDITION = re.compile(r"\{\{-? *if\b([^}]*)\}\}")
_VALUE_IN_CONDITION = re.compile(r"(not +\(?)?\$?\.Values\.([\w.]+)")
_TESTED_AND_WRITTEN = re.compile(
    r"\{\{-? *if +\$?\.Values\.(?P<tested>[\w.]+) *-?\}\}\s*tolerations:\s*"
    r"\{\{-? *(?:toYaml +)?\$?\.Values\.(?P<written>[\w.]+) *\|[^}]*\}\}\s*\{\{-? *end"
)


class MismatchedCondition(NamedTuple):
    """A template block that tests one list of tolerations, and then writes another list."""

    tested: str  # a values key, such as `ui.tolerations`
    written: str
    line: int  # the line that writes the list


def own_templates(built: BuiltChart) -> dict[str, str]:
    """Return the text of each of the chart's own templates, by its path in the chart."""
    contents = built.contents
    return {path: decode_leniently(contents[path]) for path in contents if path.startswith("templates/")}


def text_that_may_read_values(built: BuiltChart) -> str:
    """Return the text of the chart's templates, and of every other file that `tpl` could evaluate."""
    texts = []
    for path, content in built.contents.items():
        if "templates/" in path or (b"{{" in content and not path.endswith((".md", ".gotmpl", ".tgz"))):
            texts.append(decode_leniently(content))
    return "\n".join(texts)


def may_be_read(key: FieldPath, template_text: str) -> bool:
    """Return whether a template may read this value, perhaps in a part of the chart that is turned off."""
    steps = [re.escape(str(step)) for step in key]
    # The value itself, or a mapping around the value, as in `toYaml .Values.worker` or `index .Values "worker"`.
    for depth in range(len(key) + 1):
        reference = r"\.".join([r"\.Values", *steps[:depth]])
        ending = r"\b" if depth == len(key) else r"(?![\w.])"
        if re.search(reference + ending, template_text):
            return True
    # Subcharts and helpers see a value under a shorter path, such as `.Values.tolerations` or `$worker.tolerations`.
    for start in re.findall(rf"(?<![\w$.])([\w$.]*)\.{steps[-1]}\b", template_text):
        if ".Values." not in f"{start}.":
            return True
    return f'"{key[-1]}"' in template_text or ".Values.AsMap" in template_text


def switches_of(template: str, values: dict[str, Any]) -> list[FieldPath]:
    """Return the values that are false, and that must be true for the template to render its workload.

    For example, return `[("ui", "enabled")]` for a template that starts with `{{- if .Values.ui.enabled }}`.
    """
    header = template.partition("kind:")[0]
    switches: list[FieldPath] = []
    for condition in _CONDITION.findall(header):
        for negation, reference in _VALUE_IN_CONDITION.findall(condition):
            key = tuple(reference.split("."))
            if not negation and dig(values, *key) is False:
                switches.append(key)
    return switches


def mismatched_conditions(template: str) -> Iterator[MismatchedCondition]:
    """Yield each block such as `if .Values.ui.tolerations` that writes `.Values.manager.tolerations`."""
    for block in _TESTED_AND_WRITTEN.finditer(template):
        tested, written = block["tested"], block["written"]
        # A switch such as `useTolerations` may guard any list, and `tolerations` may guard `tolerations.items`.
        is_list = tested.rpartition(".")[2] == "tolerations"
        if is_list and not f"{written}.".startswith(f"{tested}."):
            yield MismatchedCondition(tested, written, template.count("\n", 0, block.start("written")) + 1)
