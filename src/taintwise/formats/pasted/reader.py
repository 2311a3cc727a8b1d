"""Reads a whole paste, and reports what the pasted text cannot show."""

from collections.abc import Iterator
from textwrap import dedent

from msgspec import Struct

from taintwise.formats.describe.manifests import Described
from taintwise.formats.describe.outline import Description, descriptions, plain_lines
from taintwise.formats.documents import Document, dig
from taintwise.formats.pasted import NODES_COMMAND
from taintwise.formats.pasted.drain import drained_node, refused_evictions
from taintwise.formats.pasted.events import events_in
from taintwise.formats.pasted.fragments import objects_in_fragments
from taintwise.formats.pasted.listings import NodeRow, budget_rows, daemon_set_rows, node_rows, pod_rows
from taintwise.formats.pasted.objects import LABELS, TOLERATIONS, UNNAMED, line_of, pasted_node
from taintwise.formats.pasted.pods import PastedPods, event_documents, mentioned_pod
from taintwise.formats.pasted.tables import nodes_in_table
from taintwise.formats.pasted.unread_parts import (
    has_table,
    has_warning_event,
    unread_budget_rows,
    unread_daemon_set_rows,
    unread_lines,
    unread_node_rows,
    unread_part,
    unread_pod_rows,
)
from taintwise.formats.yaml_documents import yaml_documents
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import Location, OriginKind
from taintwise.model.taints import NO_SCHEDULE
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadKind

_DESCRIBED_POD = (
    "kubectl describe does not show a pod's affinity, spread constraints or order of tolerations, nor hostNetwork "
    "before the pod runs. taintwise assumes no affinity and no spread constraints, and that tolerations with "
    "tolerationSeconds come first. For an exact answer, pass the output of kubectl get pod -o yaml."
)
_CUT_POD = (
    "Part of a pod's description is cut from the paste. taintwise assumes that the missing part has no node "
    "selector and no resource requests."
)
_NODES = (
    "taintwise assumes that the cluster has only the pasted nodes, and that these nodes run only the pods in the input."
)
_NO_LABELS = (
    "The paste does not show the nodes' labels, free resources or cordons, so these were not checked. A DaemonSet "
    "is checked against these nodes only if it has no node selector, or selects only Linux. For an exact answer, "
    f"pass the output of {NODES_COMMAND}."
)
_CURRENT_ANSWER = (
    "For a full and current answer, run: kubectl get nodes,pods -A -o json | taintwise explain --pending -f -"
)
_LIST = (
    "The input is only a list of tolerations, so taintwise checks the list as if a Deployment had it. A DaemonSet "
    "may need to tolerate more. To check the whole object, run: kubectl get KIND NAME -o yaml | taintwise check -"
)


class Paste(Struct, frozen=True):
    """The objects in a paste, what was assumed about them, and what could not be checked."""

    documents: list[Document]
    assumptions: list[Assumption]
    unread: list[Unread]
    is_recognised: bool  # some part of the text is in a known form, even if that part gives no object


def read_paste(text: str, file: str) -> Paste:
    """Return every object that the pasted text shows or implies."""
    manifests, unread, lines = _fenced_manifests(plain_lines(text), file)
    described = list(descriptions(lines))
    described_pods = [description for description in described if description.kind == "Pod"]
    listed_pods = pod_rows(lines)
    events = [*events_in(lines), *refused_evictions(lines)]
    pods = PastedPods(described_pods, listed_pods, lines)
    pods.add_events(events)

    node_name = drained_node(lines)
    documents = []
    described_objects = [Described(node, file, lines) for node in described if node.kind == "Node"]
    for pod in pods.pods:
        if pod.description:
            pod.description.namespace = pod.namespace
            described_objects.append(Described(pod.description, file, lines, has_events=bool(pod.events)))
        else:
            documents.append(mentioned_pod(pod, node_name, lines, file))
        documents += event_documents(pod, lines, file)
    for described_object in described_objects:
        documents.append(described_object.document())
        unread += described_object.unread

    table_nodes = list(nodes_in_table(lines, file))
    documents += table_nodes
    for document in objects_in_fragments(lines, file):
        # A table can have JSON in its cells, which must not give the same nodes a second time.
        if not (table_nodes and document.kind == "Node"):
            documents.append(document)
    listed_nodes = _rows_of_other_nodes(node_rows(lines), [*documents, *manifests])
    documents += [_node_from_row(row, lines, file) for row in listed_nodes]

    # No rule reports a pod that was never created, so for `check` such an event stays in the list of unread parts.
    used_lines = {event.line for event in events if "is forbidden" not in event.message}
    used_lines |= {document.origin.line for document in table_nodes}
    unread += _unread_objects([description for description in described if not description.kind], documents, file)
    unread += unread_pod_rows(listed_pods, file)
    unread += unread_node_rows(listed_nodes, file)
    listed_budgets = budget_rows(lines)
    unread += unread_budget_rows(listed_budgets, file)
    listed_daemon_sets = daemon_set_rows(lines)
    unread += unread_daemon_set_rows(listed_daemon_sets, file)
    unread += unread_lines(lines, used_lines, file)
    has_rows = bool(listed_pods or listed_budgets or listed_daemon_sets)
    is_recognised = bool(documents or manifests) or has_rows or has_table(lines) or has_warning_event(lines)
    assumptions = _assumptions(documents, manifests, described_pods)
    return Paste([*documents, *manifests], assumptions, unread, is_recognised)


def _rows_of_other_nodes(rows: list[NodeRow], documents: list[Document]) -> list[NodeRow]:
    """Return the rows of `kubectl get nodes` for the nodes that the rest of the paste does not show."""
    names = [dig(document.data, "metadata", "name") for document in documents if document.kind == "Node"]
    # `kubectl describe nodes | grep Taints` shows no names. If the numbers agree, those are the nodes of the table.
    if len(names) == len(rows) and all(str(name).startswith(UNNAMED) for name in names):
        return []
    return [row for row in rows if row.name not in names]


def _node_from_row(row: NodeRow, lines: list[str], file: str) -> Document:
    """Return the Node for a row of `kubectl get nodes`, with the taints that follow from the row's status."""
    taints = []
    if not row.is_ready:
        taints.append({"key": "node.kubernetes.io/not-ready", "effect": NO_SCHEDULE})
    if row.is_cordoned:
        taints.append({"key": "node.kubernetes.io/unschedulable", "effect": NO_SCHEDULE})
    # Such a node refuses ordinary pods whatever other taints it has. For a healthy node the answer is unknown.
    return pasted_node(row.name, taints, line_of(file, lines, row.line), has_all_taints=bool(taints))


def _fenced_manifests(lines: list[str], file: str) -> tuple[list[Document], list[Unread], list[str]]:
    """Return the fenced objects, the fenced manifests that do not parse, and the remaining lines.

    In the remaining lines, each fenced manifest is replaced by blank lines, so all line numbers stay the same.
    """
    documents: list[Document] = []
    unread: list[Unread] = []
    rest = list(lines)
    fences = [index for index, line in enumerate(lines) if line.lstrip().startswith("```") and line.count("```") == 1]
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        block = dedent("\n".join(lines[opening + 1 : closing]))
        if not all(f"\n{key}:" in f"\n{block}" for key in ("apiVersion", "kind")):
            continue
        rest[opening:closing] = [""] * (closing - opening)
        try:
            documents += list(yaml_documents("\n" * (opening + 1) + block, file, OriginKind.DESCRIBE))
        except InputError as error:
            cause, hint = "a pasted manifest is not YAML", "Paste the whole manifest, as kubectl get -o yaml prints it."
            unread.append(Unread(kind=UnreadKind.FILE, location=Location(file, error.line), cause=cause, hint=hint))
    return documents, unread, rest


def _event_assumption(documents: list[Document], described_pods: list[Description]) -> str:
    """Return the warning about a pasted event. The warning names only what the rest of the paste does not show."""
    missing = []
    pods = [document for document in documents if document.kind == "Pod"]
    if not pods or any(TOLERATIONS in pod.origin.unknown_fields for pod in pods):
        missing.append("the pod's whole spec" if described_pods else "the pod's spec")
    if not any(document.kind == "Node" for document in documents):
        missing.append("the nodes")
    if not missing:
        return f"An event describes the past, and the cluster may have changed since then. {_CURRENT_ANSWER}"
    return f"An event describes the past, and the paste does not show {join_words(missing, 'or')}. {_CURRENT_ANSWER}"


def _assumptions(
    documents: list[Document], manifests: list[Document], described_pods: list[Description]
) -> list[Assumption]:
    """Return what taintwise assumes about the things that the paste does not show, without duplicates."""
    texts = []
    about_events = _event_assumption([*documents, *manifests], described_pods)
    for document in documents:
        if document.kind == "Node":
            texts.append(_NODES)
            if LABELS in document.origin.unknown_fields:
                texts.append(_NO_LABELS)
        elif document.kind == "Deployment":
            texts.append(_LIST)
        elif document.kind == "Event":
            texts.append(about_events)
    if described_pods:
        texts.append(_DESCRIBED_POD)
    if any(pod.top.child("Node-Selectors") is None for pod in described_pods):
        texts.append(_CUT_POD)
    return [Assumption(AssumptionKind.NOT_SHOWN, text) for text in dict.fromkeys(texts)]


def _unread_objects(skipped: list[Description], documents: list[Document], file: str) -> Iterator[Unread]:
    """Yield a "not checked" entry for each description of another kind, and for the pods that are incomplete."""
    for description in skipped:
        cause = "only nodes and pods are read from the output of kubectl describe"
        hint = "Pass the output of kubectl get -o yaml for this object instead."
        yield unread_part(file, description.top.number, cause, hint, f"{description.name} is left out")
    if incomplete := [document for document in documents if TOLERATIONS in document.origin.unknown_fields]:
        cause = "the paste does not show all of a pod's tolerations"
        hint = "Paste the pod's whole Tolerations section, or pass the output of kubectl get pod -o yaml."
        pod_names = [document.data["metadata"]["name"] for document in incomplete]
        # A bare event does not name its pod.
        names = join_words((name for name in pod_names if name != UNNAMED), most=8)
        yield unread_part(file, incomplete[0].origin.line, cause, hint, names)
