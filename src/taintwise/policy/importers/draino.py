"""Convert draino's flags, from its Deployment or its command line, to `problems` that cordon and drain nodes."""

import math
import re
import shlex
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any, NoReturn

from taintwise.formats.documents import Document, dig
from taintwise.model.errors import InputError
from taintwise.model.policy_nodes import Limits
from taintwise.model.selectors import Requirement, Selector
from taintwise.model.units import Duration
from taintwise.policy.importers.draino_labels import selectors_of

_PROGRAM = re.compile(r"(\S*/)?draino([:@]\S+)?")
_TAINT = {"key": "taintwise.dev/draino", "effect": "NoSchedule"}
# draino evicts these pods only if the flag is set. Each value is the name of those pods in a problem's `spare`.
_SPARED_UNLESS_FLAG = {
    "evict-daemonset-pods": "agents",
    "evict-unreplicated-pods": "bare",
    "evict-emptydir-pods": "localStorage",
    "evict-statefulset-pods": "statefulSets",
}
# These two groups of flags configure only the draino process, so they are accepted and ignored.
_PROCESS_FLAGS = ("listen", "kubeconfig", "master", "namespace")
_LEADER_ELECTION_FLAGS = ("lease-duration", "renew-deadline", "retry-period", "token-name")
_GRACE_FLAGS = ("max-grace-period", "eviction-headroom")
# The annotations that `spare: [annotated]` honours.
_ALREADY_PROTECTED = (
    "cluster-autoscaler.kubernetes.io/safe-to-evict=false",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction",
    "karpenter.sh/do-not-disrupt=true",
    "karpenter.sh/do-not-evict=true",
)


class _Parser(ArgumentParser):
    """An argument parser that raises an `InputError` instead of exiting the process."""

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def recognises(document: Document) -> bool:
    """Decide whether the document is a draino command line, or a workload or pod that runs draino."""
    data = document.data
    if isinstance(data, str):
        return bool(_PROGRAM.fullmatch("".join(data.split()[:1])))
    return _draino_container(data) is not None


def convert(document: Document, warnings: list[str]) -> dict[str, Any]:
    """Return the Policy sections for draino's flags, and append the differences in behaviour to `warnings`."""
    try:
        flags = _parse_flags(_arguments(document.data))
        sections = _sections(flags)
    except InputError as error:
        raise document.error(f"draino: {error.cause}") from None
    notes = [
        f"--{flag} is ignored, because taintwise uses each pod's own grace period"
        for flag in _GRACE_FLAGS
        if _is_set(flags, flag)
    ]
    notes.append(
        "--drain-buffer becomes an hourly limit (maxDisruptedNodesPerHour). Unlike in draino, "
        "the limits also delay the cordon"
    )
    warnings += (f"{document.origin.file}: {note}" for note in notes)
    return sections


def _draino_container(data: object) -> dict[str, Any] | None:
    """Return the container whose command or image is draino, or None."""
    containers = dig(data, "spec", "template", "spec", "containers") or dig(data, "spec", "containers")
    if not isinstance(containers, list):
        return None
    for container in containers:
        if any(_PROGRAM.fullmatch(str(name)) for name in (dig(container, "command", 0), dig(container, "image"))):
            return dict(container)
    return None


def _arguments(data: object) -> list[str]:
    """Return draino's arguments, without the program's name, from a command line or from a container.

    Raises InputError if the arguments cannot be known, for example because a flag could come from the environment.
    """
    if (container := _draino_container(data)) is None:
        try:
            return shlex.split(re.sub(r"\\\s", " ", str(data)))[1:]  # YAML has folded the lines
        except ValueError as error:
            raise InputError(str(error).lower()) from None
    command, arguments, variables = (container.get(key) or [] for key in ("command", "args", "env"))
    if not all(isinstance(value, list) for value in (command, arguments, variables)):
        raise InputError("command, args and env must be lists")
    words = [str(word) for word in (*command, *arguments)]

    # A flag can also come from the environment, where taintwise cannot see the flag's value.
    variable_names = [str(dig(variable, "name")) for variable in variables]
    hidden = [name for name in variable_names if name.startswith("DRAINO_")]
    if container.get("envFrom"):
        hidden.append("envFrom")
    hidden += [word for word in words if "$(" in word]
    if hidden:
        raise InputError(
            f"{hidden[0]} may set a flag from the environment, which taintwise cannot read. "
            "Write the flag and its value in args"
        )
    if command and not _PROGRAM.fullmatch(words[0]):
        raise InputError(
            f"the container starts draino through {words[0]}, so taintwise cannot read the flags. "
            "Save draino's own command line in a file, and pass that file"
        )
    return words[1:] if words and _PROGRAM.fullmatch(words[0]) else words


def _parse_flags(arguments: list[str]) -> Namespace:
    """Parse draino's command line."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("conditions", nargs="+")
    parser.add_argument("-d", "--debug", action=BooleanOptionalAction)
    for name in ("dry-run", "skip-drain", *_SPARED_UNLESS_FLAG):
        parser.add_argument(f"--{name}", action=BooleanOptionalAction)
    for name in ("node-label", "protected-pod-annotation"):
        parser.add_argument(f"--{name}", action="append", default=[])
    for name in ("node-label-expr", *_GRACE_FLAGS, *_PROCESS_FLAGS):
        parser.add_argument(f"--{name}")
    for name in _LEADER_ELECTION_FLAGS:
        parser.add_argument(f"--leader-election-{name}")
    parser.add_argument("--drain-buffer", default="10m")
    return parser.parse_intermixed_args(arguments)


def _is_set(flags: Namespace, name: str) -> bool:
    """Return whether a flag, such as "skip-drain", is turned on or has a value that is not empty."""
    return bool(getattr(flags, name.replace("-", "_")))


def _sections(flags: Namespace) -> dict[str, Any]:
    """Return the Policy sections: one problem for each node selector, and an hourly limit."""
    for annotation in flags.protected_pod_annotation:
        if not flags.skip_drain and annotation not in _ALREADY_PROTECTED:
            raise InputError(
                f"--protected-pod-annotation={annotation} is not supported, so those pods would be evicted. "
                f"Annotate the pods with {_ALREADY_PROTECTED[0]}, and remove the flag"
            )
    shared = {
        "when": [_trigger(condition) for condition in flags.conditions],
        "taint": _TAINT,
        "cordon": True,
        "drain": not flags.skip_drain,
        "spare": ["annotated", *(kind for flag, kind in _SPARED_UNLESS_FLAG.items() if not _is_set(flags, flag))],
        "dryRun": bool(flags.dry_run),
    }
    problems = []
    for number, selector in enumerate(_selectors(flags), 1):
        name = "draino" if number == 1 else f"draino-{number}"
        problems.append({"name": name, "nodeSelector": str(selector), **shared})
    # draino waits --drain-buffer between two drains. The closest setting here is a limit for each hour.
    if not (buffer := Duration.parse(flags.drain_buffer)):
        return {"problems": problems}
    hourly = f"{Limits().max_disrupted_nodes_per_hour} up to {math.ceil(3600 / buffer)}"
    return {"problems": problems, "limits": {"maxDisruptedNodesPerHour": hourly}}


def _trigger(text: str) -> dict[str, str]:
    """Convert one draino condition, such as `Ready=Unknown,10m`, to an entry of a problem's `when`."""
    if _PROGRAM.fullmatch(text):
        raise InputError(
            "the file has two command lines. "
            "Convert each command line to its own Policy with taintwise run --print-policy"
        )
    match = re.fullmatch(r"([^=\s]+)(?:=(True|False|Unknown),(\S+))?", text)
    if match is None:
        raise InputError(f"{text!r} is not a condition, such as KernelDeadlock or Ready=Unknown,10m")
    return {"type": match[1], "status": match[2] or "True", "for": str(Duration.parse(match[3] or "0"))}


def _selectors(flags: Namespace) -> list[Selector]:
    """Return the node selectors. draino acts on a node that matches any of them."""
    if flags.node_label_expr and flags.node_label:
        raise InputError("--node-label and --node-label-expr cannot both be set")
    if flags.node_label_expr:
        return selectors_of(flags.node_label_expr)
    requirements = []
    for label in flags.node_label:
        key, _, value = label.partition("=")
        requirements.append(Requirement(key, "In", (value,)) if value else Requirement(key, "Exists"))
    return [Selector(requirements)]
