"""Find the detached pods for `status`, even if no controller is alive.

A *detached* pod was taken out of its ReplicaSet, so that its replacement starts before the pod is evicted. See
`reconcile.eviction.keep_available`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from taintwise.commands.status.result import HeldNode
from taintwise.decode.objects.pods import read_pod
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.documents import Document
from taintwise.kube.client import Client
from taintwise.kube.errors import ForbiddenError
from taintwise.kube.pager import list_pages
from taintwise.kube.resources import PODS
from taintwise.model.controller_status import Wait
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.workloads import DETACHED_ANNOTATION, MAYBE_DETACHED, Pod
from taintwise.reconcile.reasons import ReasonCode

_READ_EVERY = 30  # seconds, because the API server has to go through every pod to find the detached pods


class DetachedPodReader:
    """Lists the detached pods. The list is reused for `_READ_EVERY` seconds, because `status --watch` asks often."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._pods: list[Pod] | None = None
        self._read_at = -math.inf

    async def read(self, now: float) -> tuple[dict[str, HeldNode], list[Assumption]]:
        """Return a row for each node that has detached pods, by node name, and a note if pods cannot be listed."""
        if now - self._read_at >= _READ_EVERY:
            self._pods = await _list_detached_pods(self._client)
            self._read_at = now
        if self._pods is None:
            message = (
                "RBAC does not let this user list pods, "
                "so pods that taintwise detached from their ReplicaSet are not shown."
            )
            return {}, [Assumption(AssumptionKind.HIDDEN_KIND, message, ("pods",))]
        return _rows_by_node(self._pods), []


async def _list_detached_pods(client: Client) -> list[Pod] | None:
    """Return the cluster's detached pods that are not terminating, or None if RBAC forbids listing pods."""
    pods = []
    templates = PodTemplateCache()
    try:
        async for page in list_pages(client, PODS, labels=MAYBE_DETACHED):
            for item in page.items:
                if DETACHED_ANNOTATION.encode() in bytes(item):
                    pods.append(read_pod(Document.of_api(item, "v1", "Pod"), templates))
    except ForbiddenError:
        return None
    return [pod for pod in pods if pod.is_detached and not pod.terminating]


def _rows_by_node(pods: Iterable[Pod]) -> dict[str, HeldNode]:
    """Return, by node name, a row that names the node's detached pods."""
    keys_by_node = defaultdict(list)
    for pod in pods:
        keys_by_node[pod.node].append(pod.key)
    reason = ReasonCode.OUT_OF_REPLICA_SET()
    rows = {}
    for node, keys in keys_by_node.items():
        wait = Wait(code=reason.code.name, message=str(reason), pods=tuple(sorted(keys)))
        rows[node] = HeldNode(node=node, rule="keepAvailable", state="detached", since=None, waits=(wait,))
    return rows
