"""Rebuilds the manifest of a node or a pod from `kubectl describe` output, as far as the text shows it."""

import re
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any

from taintwise.formats.describe.outline import Description, Line, is_elision
from taintwise.formats.documents import Document
from taintwise.formats.pasted.objects import LABELS, TAINTS, TOLERATIONS, pasted
from taintwise.formats.pasted.unread_parts import unread_part
from taintwise.model.origins import FieldPath, Location
from taintwise.model.taints import EXISTS, split_taint
from taintwise.model.unread import Unread

_TAINT = re.compile(r"[\w./-]++(?:=[\w.-]*+)?:\w++")
_TOLERATION = re.compile(r"([\w./-]*+)(?:=([\w.-]++))?(?::(\w++))?")
_TOLERATION_END = re.compile(r"(?: ?op=(\w++))?(?: ?for (-?[0-9]{1,19})s)?")
_LABEL = re.compile(r"([\w./-]++)=([\w.-]*+)")
_HOST_PORT = re.compile(r"\b([1-9][0-9]{0,4})/(TCP|UDP|SCTP)")
_TIME = re.compile(r"\w{3}, [0-9]{2} \w{3} [0-9]{4} [0-9:]{8} [+-][0-9]{4}")
_ASSIGNED = re.compile(r"Successfully assigned \S++ to ([a-z0-9.-]++)")
_REDACTED = re.compile(r"<[\w -]++>|\*{3}|\.{3}")
_OWNER_VERSIONS = {"Job": "batch/v1", "Node": "v1", "ReplicationController": "v1"}
_VOLUME_TYPES = {"EmptyDir": "emptyDir", "HostPath": "hostPath", "EphemeralVolume": "ephemeral"}
_ALWAYS_EXISTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Described:
    """Builds the manifest of one described object. It is also the Locator that finds the line of each field."""

    def __init__(self, description: Description, file: str, text_lines: list[str], has_events: bool = False) -> None:
        self.unread: list[Unread] = []  # the lines that `document` could not understand
        self._has_events = has_events
        self._description = description
        self._top = description.top
        self._file = file
        self._text_lines = text_lines
        self._line_numbers: dict[FieldPath, int] = {(): (self._top.child("Name") or self._top).number}
        self._incomplete_lists: set[FieldPath] = set()  # lists that the paste omits, shortens or redacts

    def document(self) -> Document:
        """Return the Node or the Pod."""
        if self._description.kind == "Node":
            data = self._node()
            needed_lists = [LABELS, TAINTS]
        else:
            data = self._pod()
            needed_lists = [TOLERATIONS]
        unknown = tuple(path for path in needed_lists if path in self._incomplete_lists)
        return pasted(data, self, unknown)

    def locate(self, path: FieldPath) -> Location:
        """Return the line of a field, or else of its nearest parent."""
        while path not in self._line_numbers:
            path = path[:-1]
        number = self._line_numbers[path]
        return Location(self._file, number, " ".join(self._text_lines[number - 1].split()))

    def _node(self) -> dict[str, Any]:
        """Return the manifest of a described node."""
        top = self._top
        taints = [
            split_taint(match[0]).manifest() for match in self._parse_entries("Taints", ("spec", "taints"), _TAINT)
        ]
        status = {
            "capacity": self._amounts(top, "Capacity", ("status", "capacity")),
            "allocatable": self._amounts(top, "Allocatable", ("status", "allocatable")),
            "conditions": [*self._conditions(), *self._lease_conditions()],
        }
        metadata = self._metadata() | {"creationTimestamp": _timestamp(top.value_of("CreationTimestamp"))}
        spec = {"taints": taints, "unschedulable": top.value_of("Unschedulable") == "true"}
        return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}

    def _pod(self) -> dict[str, Any]:
        """Return the manifest of a described pod."""
        top = self._top
        node, _, address = top.value_of("Node").partition("/")
        phase = top.value_of("Status").partition(" ")[0]
        if not node and top.child("Node") is None:
            node = self._node_from_events()
        if self._has_events and not (node or phase):
            phase = "Pending"
        metadata = self._metadata() | {
            "namespace": self._description.namespace,
            "ownerReferences": list(self._owner_references()),
        }
        if phase == "Terminating":
            # Terminating is not a real phase. kubectl prints it for a pod that has a deletionTimestamp.
            metadata["deletionTimestamp"] = "unknown"
            phase = "Running" if node else "Pending"
        spec = {
            "nodeName": node,
            "priorityClassName": top.value_of("Priority Class Name") or top.value_of("PriorityClassName"),
            "runtimeClassName": top.value_of("Runtime Class Name"),
            "hostNetwork": bool(address) and address == top.value_of("IP"),
            "nodeSelector": self._labels("Node-Selectors", ("spec", "nodeSelector")),
            "tolerations": self._tolerations(),
            "containers": self._containers("Containers", "containers"),
            "initContainers": self._containers("Init Containers", "initContainers"),
            "volumes": [_volume(line) for line in top.lines_under("Volumes")],
        }
        if whole_pod := top.child("Resources"):
            spec["resources"] = self._resources(whole_pod, ("spec", "resources"))
        status = {"phase": phase, "conditions": self._conditions()}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}

    def _node_from_events(self) -> str:
        """Return the node that a "Successfully assigned" event names, or "" if there is no such event."""
        for line in self._top.lines_under("Events"):
            if assigned := _ASSIGNED.search(line.text):
                return assigned[1]
        return ""

    def _metadata(self) -> dict[str, Any]:
        """Return the object's metadata from the Name, Labels and Annotations sections."""
        entries = self._top.entries_of("Annotations")
        annotations = dict(re.split(r": ?|=|$", line.text, maxsplit=1) for line in entries)
        labels = self._labels("Labels", ("metadata", "labels"))
        name = self._description.name
        # A uid marks the object as stored, so that admission is not applied to it again.
        return {"name": name, "uid": name, "labels": labels, "annotations": annotations}

    def _lease_conditions(self) -> Iterator[dict[str, str]]:
        """Yield a made-up condition with the Lease's renewal time, which is more recent than the real conditions."""
        lease = self._top.child("Lease")
        if lease and (renewed := _timestamp(lease.value_of("RenewTime"))):
            yield {"type": "LeaseRenewed", "status": "True", "lastHeartbeatTime": renewed}

    def _owner_references(self) -> Iterator[dict[str, Any]]:
        """Yield the owner in `Controlled By`. The output does not show the apiVersion, so the kind decides it."""
        kind, _, name = self._top.value_of("Controlled By").partition("/")
        if name:
            yield {"apiVersion": _OWNER_VERSIONS.get(kind, "apps/v1"), "kind": kind, "name": name, "controller": True}

    def _shown_entries(self, key: str, path: FieldPath) -> list[Line]:
        """Return the lines of a list such as Taints. Mark the list as incomplete if it is absent or was shortened."""
        line = self._top.child(key)
        if line is None:
            self._incomplete_lists.add(path)
            return []
        self._line_numbers[path] = line.number
        shown = []
        for entry in self._top.entries_of(key):
            if not entry.text or is_elision(entry.text) or _REDACTED.search(entry.text):
                self._incomplete_lists.add(path)
            else:
                shown.append(entry)
        return shown

    def _parse_entries(self, key: str, path: FieldPath, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """Yield the pattern's match for each entry of a list, and record the entry's line."""
        position = 0
        for line in self._shown_entries(key, path):
            match = pattern.fullmatch(line.text.rstrip("`"))
            if match is None:
                self._skip_line(key, path, line)
                continue
            self._line_numbers[*path, match[1] if pattern is _LABEL else position] = line.number
            position += 1
            yield match

    def _skip_line(self, key: str, path: FieldPath, line: Line) -> None:
        """Record a line of a list that cannot be understood. The list is then incomplete."""
        self._incomplete_lists.add(path)
        cause = f"taintwise does not understand a line under {key} in the kubectl describe output"
        hint = "Pass the output of kubectl get -o yaml for this object instead."
        self.unread.append(unread_part(self._file, line.number, cause, hint, repr(line.text[:80])))

    def _labels(self, key: str, path: FieldPath) -> dict[str, str]:
        """Return the `key=value` entries under a heading such as Labels or Node-Selectors, and record their lines."""
        return {match[1]: match[2] for match in self._parse_entries(key, path, _LABEL)}

    def _tolerations(self) -> list[dict[str, Any]]:
        """Return the pod's tolerations, and record their lines."""
        path = ("spec", "tolerations")
        entries = []
        for line in self._shown_entries("Tolerations", path):
            toleration = self._toleration(line)
            if toleration is None:
                self._skip_line("Tolerations", path, line)
            else:
                entries.append((toleration, line.number))
        # kubectl before 1.19 did not print the operator. The default tolerations that the API server adds always use
        # Exists, so output that shows those without an operator is that old.
        is_old = not any("operator" in entry for entry, _ in entries)
        is_old = is_old and any(entry.get("key") in _ALWAYS_EXISTS for entry, _ in entries)
        for entry, _ in entries:
            if "value" not in entry and (is_old or "key" not in entry):
                entry.setdefault("operator", EXISTS)
        # kubectl sorts tolerations by key, so the real order is lost. Assume the order that gives the fewest
        # findings: tolerations with a time limit first, and tolerations without a key last.
        entries.sort(key=lambda pair: ("tolerationSeconds" not in pair[0], "key" not in pair[0]))
        self._line_numbers |= {(*path, position): number for position, (_, number) in enumerate(entries)}
        return [entry for entry, _ in entries]

    def _toleration(self, line: Line) -> dict[str, Any] | None:
        """Parse one toleration, such as `node.kubernetes.io/not-ready:NoExecute op=Exists for 300s`, or return None."""
        text = " ".join(line.text.rstrip("`").split())
        start = None if text.startswith(("op=Exists", "for ")) else _TOLERATION.match(text)
        end = _TOLERATION_END.fullmatch(text, start.end() if start else 0)
        if end is None:
            return None
        key, value, effect = start.groups() if start else ("", "", "")
        fields = {"key": key, "operator": end[1], "value": value, "effect": effect}
        entry: dict[str, Any] = {name: text for name, text in fields.items() if text}
        if end[2]:
            entry["tolerationSeconds"] = int(end[2])
        return entry

    def _containers(self, key: str, field: str) -> list[dict[str, Any]]:
        """Return the resources and host ports of the containers under a heading. `field` is their field in the spec."""
        containers = []
        for position, line in enumerate(self._top.lines_under(key)):
            ports = _HOST_PORT.findall(line.value_of("Host Ports") or line.value_of("Host Port"))
            self._line_numbers["spec", field, position] = line.number
            containers.append(
                {
                    "resources": self._resources(line, ("spec", field, position, "resources")),
                    "ports": [{"hostPort": int(port), "protocol": protocol} for port, protocol in ports],
                }
            )
        return containers

    def _resources(self, holder: Line, path: FieldPath) -> dict[str, Any]:
        """Return the `requests` and `limits` that are listed below the line `holder`, such as a container's name."""
        return {key.lower(): self._amounts(holder, key, (*path, key.lower())) for key in ("Requests", "Limits")}

    def _amounts(self, holder: Line, key: str, path: FieldPath) -> dict[str, str]:
        """Return the resource quantities under a heading such as Requests, and record their lines."""
        lines = [line for line in holder.lines_under(key) if line.value]
        self._line_numbers |= {(*path, line.key): line.number for line in lines}
        return {line.key: line.value for line in lines}

    def _conditions(self) -> list[dict[str, str]]:
        """Return the rows of the Conditions table, without its header."""
        rows = (line.text.split() for line in self._top.lines_under("Conditions"))
        return [_condition(row) for row in rows if row[1:2] in (["True"], ["False"], ["Unknown"])]


def _condition(row: list[str]) -> dict[str, str]:
    """Return the condition in one table row. Only a node's rows have times, a reason and a message."""
    text = " ".join(row)
    condition = {"type": row[0], "status": row[1]}
    times = map(_timestamp, _TIME.findall(text))
    condition.update(zip(("lastHeartbeatTime", "lastTransitionTime"), times, strict=False))
    _, *after_times = _TIME.split(text, maxsplit=2)
    if after_times:
        condition["reason"], _, condition["message"] = after_times[-1].strip().partition(" ")
    return condition


def _timestamp(text: str) -> str:
    """Convert a time as kubectl describe prints it to ISO 8601. Return "" if the text is not a time."""
    try:
        return parsedate_to_datetime(text).isoformat()
    except (ValueError, OverflowError):
        return ""


def _volume(line: Line) -> dict[str, Any]:
    """Return a volume's source. A type of volume that taintwise does not use gives an empty mapping."""
    if claim := line.value_of("ClaimName"):
        return {"persistentVolumeClaim": {"claimName": claim}}
    if line.value_of("Type").startswith("CSI"):
        return {"csi": {"driver": line.value_of("Driver")}}
    field = _VOLUME_TYPES.get(line.value_of("Type").partition(" ")[0])
    if field == "emptyDir":
        return {"name": line.text.rstrip(":"), field: {"medium": line.value_of("Medium")}}
    return {"name": line.text.rstrip(":"), field: {}} if field else {}
