"""`status`: read what the deployed controller is doing. It reads nodes, Leases, and a few pods.

A rule of the policy *holds* a node while the rule acts on that node, for example by keeping a taint there.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from os import fspath

from taintwise.commands.status.detached import DetachedPodReader
from taintwise.commands.status.result import HeldNode, Status, held_node_rows
from taintwise.commands.status.stuck import StuckPodReader
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import ClientConfig, load_client_config
from taintwise.kube.resources import NODES
from taintwise.kube.watch import ObjectCache, Reflector
from taintwise.model.controller_status import Report
from taintwise.model.errors import ClusterError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.text import join_words, plural
from taintwise.reconcile.node_record import record_of
from taintwise.sources.live.api_server import decode_named_node, existing_node_names, list_nodes
from taintwise.sources.live.installations import Installation, Installations, find_installations
from taintwise.sources.load import PathName

_WATCH_POLL_SECONDS = 2


def status(
    *nodes: str, kubeconfig: PathName | None = None, context: str | None = None, installation: str | None = None
) -> Status:
    """Return what the deployed controller is doing, and what each node waits for. Nothing is changed.

    With no node names, every node that a rule holds is listed. `installation` (NAMESPACE/NAME) chooses among several
    controllers.
    """
    target = load_client_config(fspath(kubeconfig) if kubeconfig else None, context)

    async def read() -> Status:
        """Connect to the API server, list the nodes, and read the controller's status."""
        async with Client(target) as client:
            all_nodes = await list_nodes(client)
            names = existing_node_names(nodes, all_nodes)
            return await _read_status(
                client, all_nodes, names, installation, StuckPodReader(client), DetachedPodReader(client)
            )

    return asyncio.run(read())


def watch_status(
    nodes: Sequence[str],
    show: Callable[[Status], None],
    on_error: Callable[[ClusterError], None],
    *,
    kubeconfig: str | None,
    context: str | None,
    installation: str | None,
) -> None:
    """Call `show` with the status now, and again whenever it changes, until the process is interrupted.

    If the first reading fails, the error is raised. A later error goes to `on_error`, and the reading is retried.
    """
    asyncio.run(_watch(load_client_config(kubeconfig, context), nodes, installation, show, on_error))


async def _watch(
    target: ClientConfig,
    names: Sequence[str],
    installation: str | None,
    show: Callable[[Status], None],
    on_error: Callable[[ClusterError], None],
) -> None:
    """Show the status, and show it again whenever it changes."""
    async with Client(target) as client:
        nodes = ObjectCache(decode_named_node)
        nodes.by_name = await list_nodes(client)
        names = existing_node_names(names, nodes.by_name)
        pod_reader = StuckPodReader(client)
        detached_reader = DetachedPodReader(client)
        shown = await _read_status(client, nodes.by_name, names, installation, pod_reader, detached_reader)
        show(shown)
        # A watch keeps the nodes current. The Leases are few, so they are polled.
        reflector = Reflector(client, NODES, nodes, on_error=on_error)
        node_watch = asyncio.create_task(reflector.run())
        try:
            while not node_watch.done():
                await asyncio.sleep(_WATCH_POLL_SECONDS)
                try:
                    current = await _read_status(
                        client, nodes.by_name, names, installation, pod_reader, detached_reader
                    )
                except ClusterError as error:
                    on_error(error)
                    continue
                if reflector.synced and not current.says_the_same_as(shown):
                    shown = current
                    show(shown)
            node_watch.result()  # raises the error that ended the watch
        finally:
            node_watch.cancel()


async def _read_status(
    client: Client,
    nodes: Mapping[str, Node],
    names: Sequence[str],
    installation: str | None,
    pod_reader: StuckPodReader,
    detached_reader: DetachedPodReader,
) -> Status:
    """Read the status Lease, and join it with the records of the named nodes, or of all nodes if none is named."""
    installations = await find_installations(client, installation, nodes.values())
    controller = installations.single() or Installation(name="")
    now = client.server_time()
    # Without a live leader, the report in the Lease describes the past.
    report = controller.report if controller.leader else Report()

    detached_rows, pods_not_listed = await detached_reader.read(now)
    held_nodes: list[HeldNode] = []
    free_nodes = {}
    other_installations = set()
    for name in names or sorted(nodes):
        node = nodes.get(name)
        if node is None:
            continue  # it was deleted during a watch
        rows = held_node_rows(node, report.nodes.get(name, {}), now)
        if name in detached_rows:
            rows.append(detached_rows[name])
        held_nodes += rows
        if rows:
            owner = record_of(node).installation
            if owner and controller.name and owner != controller.name:
                other_installations.add(owner)
        elif names:
            free_nodes[name] = tuple(str(taint) for taint in node.taints)
    shown_nodes = [nodes[name] for name in names or sorted(nodes) if name in nodes]
    stuck_pods, unchecked = await pod_reader.read(shown_nodes, now)
    return Status(
        now=now,
        installation=controller.name,
        leader=controller.leader,
        is_hidden=bool(installations.hidden) and not controller.name,
        renewed=controller.renewed,
        policy=controller.policy if controller.leader else None,
        pause=controller.pause,
        report=report,
        nodes=tuple(held_nodes),
        free=free_nodes,
        stuck_pods=tuple(stuck_pods),
        assumptions=(*_assumptions(installations, report, other_installations), *unchecked, *pods_not_listed),
    )


def _assumptions(installations: Installations, report: Report, other_installations: set[str]) -> list[Assumption]:
    """Return a note for each thing that the status cannot show."""
    notes = []
    if installations.hidden:
        leases = join_words(f"{name}-status" for name in installations.hidden)
        notes.append(
            Assumption(
                AssumptionKind.HIDDEN_KIND,
                f"RBAC does not let this user get the Lease {leases}, which holds the controller's status.",
                ("leases",),
            )
        )
    if other_installations:
        owners = join_words(sorted(other_installations))
        message = (
            f"Some of these nodes belong to {owners}. To see the status of another installation, use --installation."
        )
        notes.append(Assumption(AssumptionKind.OTHER_INSTALLATION, message))
    if report.nodes_left_out:
        message = (
            "The controller's report is full, "
            f"so it leaves out the details of {plural(report.nodes_left_out, 'more node')}"
        )
        notes.append(Assumption(AssumptionKind.NOT_SHOWN, f"{message}. See the controller's log."))
    return notes
