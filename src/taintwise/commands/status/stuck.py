"""Finds the StatefulSet pods that are stuck Terminating on dead nodes, for `status`."""

from collections.abc import Sequence

from taintwise.commands.common.stuck_pods import StuckPod, is_unreachable, stuck_terminating
from taintwise.decode.objects.pods import read_pod
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.documents import Document
from taintwise.kube.client import Client
from taintwise.kube.errors import ForbiddenError
from taintwise.kube.pager import list_pages
from taintwise.kube.resources import PODS
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.text import plural

# Each node costs one list of pods, and an API server is already busy when many nodes are down.
_MOST_NODES = 20
_REUSE_SECONDS = 30


class StuckPodReader:
    """Finds stuck pods on nodes that are not Ready. The result is cached, because `status --watch` asks often."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._node_names: list[str] = []
        self._expires = 0.0
        self._answer: tuple[list[StuckPod], list[Assumption]] = ([], [])

    async def read(self, nodes: Sequence[Node], now: float) -> tuple[list[StuckPod], list[Assumption]]:
        """Return the stuck StatefulSet pods on these nodes, and a note if some nodes were not checked."""
        dead_nodes = [node for node in nodes if not node.is_ready]
        dead_nodes.sort(key=lambda node: not is_unreachable(node))
        names = [node.name for node in dead_nodes]
        if names != self._node_names or now >= self._expires:
            self._answer = await self._read_now(dead_nodes, now)
            self._node_names, self._expires = names, now + _REUSE_SECONDS
        return self._answer

    async def _read_now(self, dead_nodes: list[Node], now: float) -> tuple[list[StuckPod], list[Assumption]]:
        """Return the stuck pods on the dead nodes, and notes on what could not be checked.

        Only the first `_MOST_NODES` nodes are checked.
        """
        found = []
        try:
            for node in dead_nodes[:_MOST_NODES]:
                found += await self._stuck_on(node, now)
        except ForbiddenError:
            message = "RBAC does not let this user list pods, so pods that are stuck on a dead node are not shown."
            return [], [Assumption(AssumptionKind.HIDDEN_KIND, message, ("pods",))]
        if unchecked := dead_nodes[_MOST_NODES:]:
            message = (
                f"taintwise did not look for stuck pods on {plural(len(unchecked), 'more dead node')}. "
                "To check a node, run: taintwise status NODE"
            )
            return found, [Assumption(AssumptionKind.NOT_SHOWN, message)]
        return found, []

    async def _stuck_on(self, node: Node, now: float) -> list[StuckPod]:
        """Return the node's pods that are stuck Terminating and that block their own replacement."""
        templates = PodTemplateCache()
        found = []
        async for page in list_pages(self._client, PODS, fields=f"spec.nodeName={node.name}"):
            for item in page.items:
                stuck = stuck_terminating(read_pod(Document.of_api(item, "v1", "Pod"), templates), node, now)
                if stuck and stuck.blocks_replacement:
                    found.append(stuck)
        return found
