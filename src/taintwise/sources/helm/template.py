"""Renders a chart with `helm template`."""

import re
from collections.abc import Iterator

from msgspec import Struct

from taintwise.formats.documents import Document, dig
from taintwise.formats.remembered import remembered
from taintwise.formats.yaml_reader import split_lines
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.sources.helm.chart_files import STAGED_CHART, BuiltChart, mentions_chart_files
from taintwise.sources.helm.chart_templates import ChartTemplate
from taintwise.sources.helm.values import Values
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.rendering.programs import (
    ProgramOutput,
    Programs,
    StagedFiles,
    as_yaml,
    shorten_error,
)

# Stands for the patch number of a version such as 1.29. With 0, a chart that requires `>=1.29.2` would be refused.
UNKNOWN_PATCH = 99
_OTHER_KUBERNETES = re.compile(r"chart requires kubeVersion: (.*) which is incompatible with Kubernetes v?(\S+)")
_SOURCE_COMMENT = "# Source: "
_TEMPLATE_LINE = re.compile(r"([^\s(\"]+/templates/[^\s:)\"]+)(?::([0-9]{1,9}))?")
_BROKEN = re.compile(r"parse error|Chart\.yaml|cannot load|chart\.metadata|failed to parse")
_KIND = re.compile(rb"""(?m)^kind:\s*["']?([^\s"']+)""")
_ASKED_API = re.compile(rb'APIVersions\.Has\s+\(?"([\w-]+(?:\.[\w-]+)+/v[\w/]+)"')


class HelmOptions(Struct, frozen=True, kw_only=True):
    """The options of `helm template` for one release."""

    name: str
    namespace: str = "default"
    has_tests: bool = False
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()
    may_lack_secrets: bool = False  # true if some values are unknown, so that a Secret template may fail
    post_renders_hooks: bool = True  # false if the post-renderers do not see the chart's hooks


class HelmError(InputError):
    """Raised when `helm template` fails."""

    def __init__(self, stderr: str, file: str, line: int) -> None:
        self.stderr = shorten_error(stderr)
        super().__init__(f"helm cannot render the chart: {self.stderr}", file, line)
        self.is_broken = (
            _BROKEN.search(stderr) is not None
        )  # the chart itself is invalid, so other values would not help


def run_helm_template(programs: Programs, built: BuiltChart, values: Values, options: HelmOptions) -> str:
    """Return the output of `helm template`, including hooks. Raise HelmError if helm fails."""
    files = built.files if _may_read_chart_files(values) else built.files_without_other_values
    apis = options.api_versions
    outcome = _run(programs, files, values, options, apis)
    # Some charts fail unless the cluster has an API, such as ServiceMonitor. A cluster that runs the chart has it.
    if outcome.stderr and (asked := _asked_apis(built)):
        apis = (*apis, *asked)
        outcome = _run(programs, files, values, options, apis)
    # A Secret cannot be made without its secret values, and says nothing of where a pod runs.
    while options.may_lack_secrets and (failed := _secret_templates(files, outcome.stderr)):
        files = StagedFiles(files.contents | dict.fromkeys(failed, b""))
        outcome = _run(programs, files, values, options, apis)
    if outcome.stderr:
        raise _failure(built, outcome.stderr)
    return outcome.text


def hook_events(document: Document) -> list[str]:
    """Return the events at which helm creates a hook, such as `pre-install`. An ordinary object has no events."""
    annotation = str(dig(document.data, "metadata", "annotations", "helm.sh/hook") or "")
    return [event.strip().lower() for event in annotation.split(",") if event.strip()]


def documents_with_sources(programs: Programs, text: str, reported_file: str) -> Iterator[tuple[Document, str]]:
    """Yield each object in helm's output, with the template that its `# Source:` comment names."""
    lines, source, looked_at = split_lines(text), "", 0
    for document in programs.documents(text, reported_file):
        # The last comment before the object counts, and is usually on the line above the object.
        for line in reversed(range(max(looked_at, 1), document.origin.line)):
            if lines[line].startswith(_SOURCE_COMMENT) and lines[line - 1].rstrip() == "---":
                source = lines[line].removeprefix(_SOURCE_COMMENT).strip()
                break
        looked_at = document.origin.line
        yield document, source


def _run(
    programs: Programs, files: StagedFiles, values: Values, options: HelmOptions, apis: tuple[str, ...]
) -> ProgramOutput:
    """Run `helm template` once. Each layer of values is passed as a file."""
    layers = {f"values-{at}.yaml": _as_values_file(layer) for at, layer in enumerate(values.layers)}
    arguments = [
        "template",
        "--skip-schema-validation",  # it would fetch whatever a chart's schema refers to
        f"--namespace={options.namespace}",
    ]
    arguments += [f"--values={file}" for file in layers]
    arguments += [f"--{value.flag}={value.key}={value.value}" for value in values.assignments]
    arguments += [f"--api-versions={api}" for api in apis]
    if options.kube_version:
        arguments.append(f"--kube-version={options.kube_version}")
    if not options.has_tests:
        arguments.append("--skip-tests")
    arguments += ["--", options.name, f"./{STAGED_CHART}"]
    return programs.render(("helm",), arguments, files, StagedFiles(layers))


@remembered
def _as_values_file(layer: Document) -> bytes:
    return as_yaml(layer.data)


def _may_read_chart_files(values: Values) -> bool:
    """Return whether a value names `.Files`. A chart may run any value as a template, with `tpl`."""
    texts = [_as_values_file(layer) for layer in values.layers]
    texts += [assignment.value.encode(errors="replace") for assignment in values.assignments]
    return any(map(mentions_chart_files, texts))


def _secret_templates(files: StagedFiles, stderr: str) -> list[str]:
    """Return the templates that helm's error names and that make only Secrets."""
    named = tuple(f"/templates/{path.rpartition('/templates/')[2]}" for path, _ in _TEMPLATE_LINE.findall(stderr))
    return [
        path
        for path, content in files.contents.items()
        if path.endswith(named) and set(_KIND.findall(content)) == {b"Secret"}
    ]


def _asked_apis(built: BuiltChart) -> list[str]:
    """Return the APIs that the chart's templates test for with `.Capabilities.APIVersions.Has`.

    OpenShift's APIs and Kubernetes' alpha and beta APIs are left out.
    """
    asked: set[str] = set()
    for content in built.contents.values():
        asked.update(name.decode() for name in _ASKED_API.findall(content))
    return sorted(name for name in asked if "openshift" not in name and not re.search(r"\.k8s\.io/v\d+(al|be)", name))


def _failure(built: BuiltChart, stderr: str) -> InputError:
    """Convert helm's error output to an error that points at the template's line, if the user can edit it."""
    file, line = built.chart.file, 1
    if "unknown flag: --skip-schema-validation" in stderr:
        return InputError("helm is too old; version 3.16 or later is needed", file)
    if wanted := _OTHER_KUBERNETES.search(stderr):
        running = wanted[2].removesuffix(f".{UNKNOWN_PATCH}")
        detail = f"the chart requires Kubernetes {wanted[1]}, and was rendered for {running}"
        hint = "If the cluster runs another version, set cluster.kubernetesVersion in the policy."
        return ObstacleError(Obstacle.FAILS, detail, Location(file, 1), hint)
    if place := _TEMPLATE_LINE.search(stderr):
        source = ChartTemplate(built, place[1], Values())
        file = source.editable_file
        if source.is_on_disk and source.is_editable:
            line = int(place[2] or 1)
    return HelmError(stderr, file, line)
