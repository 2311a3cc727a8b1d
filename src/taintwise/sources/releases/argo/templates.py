"""Fills in an ApplicationSet's templates. Go templates run in helm, which has the same Sprig functions."""

import re
from base64 import b64decode
from collections.abc import Sequence
from functools import partial
from typing import Any

from taintwise.formats.documents import dig
from taintwise.formats.yaml_reader import read_yaml
from taintwise.model.errors import InputError
from taintwise.sources.helm.values import map_strings
from taintwise.sources.rendering.programs import Programs, StagedFiles, as_yaml, shorten_error

Parameters = dict[str, Any]

_TAG = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_FIELD = re.compile(r" *(?:\.[A-Za-z_]\w*)+ *")
_NORMALIZE = re.compile(r"""("(?:\\.|[^"\\])*"|`[^`]*`)|(?<![.$\w])normalize\b""")
_FIELD_CHAIN = re.compile(r"""("(?:\\.|[^"\\])*"|`[^`]*`)|(?<![\w)])((?:\$\w*)?(?:\.[A-Za-z_]\w*){2,})""")
_HELPERS = (
    '{{ define "normalize" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}'
)
_CHART = b"{apiVersion: v2, name: applicationset, version: 1.0.0}"
_OUTPUT = b"""\
{{- $all := list }}
{{- range $parameters := .Values.sets }}{{ range $number := until (int $.Values.count) }}
{{- $all = append $all (include (toString $number) $parameters | b64enc) }}
{{- end }}{{ end }}
texts: {{ toJson $all }}
"""


def normalize_name(name: str) -> str:
    """Return a name as Argo CD's `normalize` does: in lower case, with only DNS characters."""
    return re.sub("[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


class ApplicationSetTemplates:
    """Fills in templates with parameter sets. `is_go` is the ApplicationSet's `goTemplate`."""

    def __init__(self, programs: Programs, is_go: bool, options: Sequence[str] = ()) -> None:
        self._programs, self.is_go = programs, is_go
        # With these `goTemplateOptions`, as in helm, a field of a missing key is an error. By default it is empty.
        self._allows_missing_keys = not {"missingkey=error", "missingkey=zero"} & set(options)

    def filled(self, data: Any, sets: Sequence[Parameters]) -> list[Any]:
        """Return one filled-in copy of `data` for each parameter set."""
        templates: dict[str, None] = {}  # a set that keeps its order
        map_strings(data, lambda text: templates.setdefault(text) if "{{" in text else None)
        if not self.is_go:
            return [map_strings(data, partial(_fill_plain, parameters)) for parameters in sets]
        results = []
        for parameters in sets:
            results.append({text: _fill_simple_go(parameters, text) for text in templates})
        # Most templates only print fields. helm is started once, for all the other templates.
        complex_templates = []
        for text in templates:
            if any(result[text] is None for result in results):
                complex_templates.append(text)
        if complex_templates:
            outputs = iter(self._through_helm(complex_templates, sets))
            for result in results:
                for text in complex_templates:
                    result[text] = next(outputs)
        return [map_strings(data, partial(_looked_up, result)) for result in results]

    def _through_helm(self, texts: list[str], sets: Sequence[Parameters]) -> list[str]:
        """Run Go templates in a generated chart. Return every text's output for the first set, then for the next."""
        bodies = [_TAG.sub(_with_helpers, text) for text in texts]
        if self._allows_missing_keys:
            bodies = [_TAG.sub(_with_optional_fields, body) for body in bodies]
        defined = "".join(f'{{{{ define "{number}" }}}}{body}{{{{ end }}}}' for number, body in enumerate(bodies))
        contents = {
            "Chart.yaml": _CHART,
            "values.yaml": as_yaml({"sets": sets, "count": len(texts)}),
            "templates/_texts.tpl": (_HELPERS + defined).encode(),
            "templates/output.yaml": _OUTPUT,
        }
        outcome = self._programs.render(("helm",), ["template", "."], StagedFiles(contents))
        if outcome.stderr:
            raise InputError(f"the ApplicationSet's template cannot be filled in: {shorten_error(outcome.stderr)}")
        return [
            b64decode(encoded).decode(errors="replace") for encoded in next(read_yaml(outcome.text, ""))[0]["texts"]
        ]


def _looked_up(results: dict[str, str | None], text: str) -> str | None:
    """Return a template's filled-in text, or the text itself if it is not a template."""
    return results.get(text, text)


def _fill_plain(parameters: Parameters, text: str) -> str:
    """Replace tags such as `{{cluster}}`. A tag with no matching parameter stays as written."""
    return _TAG.sub(lambda tag: str(parameters.get(tag[1].strip(), tag[0])), text)


def _fill_simple_go(parameters: Parameters, text: str) -> str | None:
    """Fill in a Go template that only prints strings, such as `{{ .path.basename }}`. Else return None."""
    tags = _TAG.findall(text)
    values = {tag: dig(parameters, *tag.strip().split(".")[1:]) for tag in tags if _FIELD.fullmatch(tag)}
    if tags and all(isinstance(values.get(tag), str) for tag in tags):
        return _TAG.sub(lambda tag: str(values[tag[1]]), text)
    return None


def _with_optional_fields(action: re.Match[str]) -> str:
    """Rewrite `.a.b.c` as `((.a).b).c`, which helm evaluates to nothing, and not to an error, if `a` is missing."""

    def in_parentheses(match: re.Match[str]) -> str:
        """Return one field chain with parentheses added, such as `(.a).b` for `.a.b`. Keep a string literal as is."""
        if match[1]:
            return match[1]  # a string literal
        variable, first, *others = match[2].split(".")
        chain = f"{variable}.{first}"
        for name in others:
            chain = f"({chain}).{name}"
        return chain

    return _FIELD_CHAIN.sub(in_parentheses, action[0])


def _with_helpers(action: re.Match[str]) -> str:
    """Rewrite calls of Argo CD's `normalize`, which helm lacks, to use a named template."""
    return _NORMALIZE.sub(lambda match: match[1] or 'include "normalize"', action[0])
