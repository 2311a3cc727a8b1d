"""The steps of `drain`: check the user's access, choose the nodes, find the limits, rehearse, and drain or undo."""

import time
from collections.abc import Iterable
from os import fspath

from msgspec.structs import replace

from taintwise.commands.drain.access import Access, check_access
from taintwise.commands.drain.listeners import DrainListener
from taintwise.commands.drain.options import DrainOptions
from taintwise.commands.drain.permissions import LIST_LEASES, needed_for
from taintwise.commands.drain.rehearsal import rehearse
from taintwise.commands.drain.result import DrainLimits, DrainResult, Rehearsal
from taintwise.commands.drain.server_dry_run import refusals_by_server
from taintwise.commands.drain.upgrade_record import plan_waves
from taintwise.commands.drain.waits import with_jobs_finished, with_replacements_ready
from taintwise.commands.simulate.events import NodeSelection
from taintwise.commands.simulate.targets import chosen_targets
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import load_client_config
from taintwise.model.cluster import Cluster, Inventory
from taintwise.model.errors import ClusterError, InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import OriginKind
from taintwise.model.policy import Policy
from taintwise.model.policy_nodes import Limits
from taintwise.model.text import join_words, named, plural
from taintwise.model.units import IntOrPercent
from taintwise.model.workloads import Pod
from taintwise.reconcile.actions import Verb
from taintwise.reconcile.drain.request import DrainRequest
from taintwise.reconcile.dry_run import dry_run_undo
from taintwise.reconcile.reasons import ReasonCode
from taintwise.sources.live.installations import Installation, find_installations, read_installations
from taintwise.sources.load import PathName
from taintwise.state.cluster import ClusterState

_ANY_NUMBER = IntOrPercent(1_000_000)
_UNLIMITED = Limits(max_disrupted_nodes=_ANY_NUMBER, max_disrupted_nodes_per_hour=_ANY_NUMBER)
_LIMITS_NOT_READ = "The deployed controller's limits and pause are not applied. To apply them, pass read_limits=True."


def rehearse_drain(
    inventory: Inventory,
    *nodes: str,
    selector: str | None = None,
    pool: str | None = None,
    zone: str | None = None,
    keep_available: bool = False,
    accept: str | Iterable[str] = (),
    max_unavailable: int | str | None = None,
    ignore_daemonsets: bool = False,
    delete_emptydir_data: bool = False,
    force: bool = False,
    pod_selector: str = "",
    wait_for_jobs: bool = False,
    cluster_name: str = "",
    read_limits: bool = False,
    kubeconfig: PathName | None = None,
    context: str | None = None,
    installation: str | None = None,
) -> Rehearsal:
    """Return what draining these nodes would do, as `taintwise drain --dry-run` does. Nothing is changed.

    The options are the command's flags. With `read_limits`, the limits and the pause of the deployed controller are
    read from the cluster and applied. Giving `kubeconfig`, `context` or `installation` turns `read_limits` on.
    """
    options = DrainOptions.parse(
        nodes,
        selector=selector,
        pool=pool,
        zone=zone,
        keep_available=keep_available,
        accept=[accept] if isinstance(accept, str) else accept,
        max_unavailable=None if max_unavailable is None else str(max_unavailable),
        ignore_daemonsets=ignore_daemonsets,
        delete_emptydir_data=delete_emptydir_data,
        force=force,
        pod_selector=pod_selector,
        wait_for_jobs=wait_for_jobs,
    )
    cluster = inventory.single(cluster_name)
    read_limits = read_limits or bool(kubeconfig or context or installation)
    if not read_limits and any(node.origin.kind is OriginKind.LIVE for node in cluster.nodes):
        cluster = replace(
            cluster, assumptions=(*cluster.assumptions, Assumption(AssumptionKind.NOT_MODELLED, _LIMITS_NOT_READ))
        )
    drain = Drain(cluster, options)
    if read_limits:
        target = load_client_config(fspath(kubeconfig) if kubeconfig else None, context)
        needed = [] if options.request.ignores_limits else [LIST_LEASES]
        drain.connect(check_access(target, needed), installation)
    return drain.rehearse()


def access_for(options: DrainOptions, kubeconfig: str | None, context: str | None) -> Access:
    """Check the user's permissions. Raise ClusterError, with all that are missing, if the cluster cannot be read."""
    access = check_access(load_client_config(kubeconfig, context), needed_for(options.request))
    if not access.can_read_cluster:
        raise access.error()
    return access


class Drain:
    """One drain of some nodes. Without a call to `connect` it can only be rehearsed, and no limits apply."""

    def __init__(self, cluster: Cluster, options: DrainOptions) -> None:
        self.access: Access | None = None
        self._cluster = cluster
        self._command = options.command
        self._controller: Installation | None = None

        node_names = _selected_node_names(cluster, options.selection)
        max_unavailable = None
        if options.max_unavailable:
            max_unavailable = max(options.max_unavailable.rounded_down(len(node_names)), 1)
        request = replace(options.request, nodes=node_names, started=round(time.time(), 3))
        if options.command:
            nodes = [node for node in cluster.nodes if node.name in node_names]
            self._request = replace(request, waves=plan_waves(nodes, options.command, max_unavailable or 1))
        else:
            self._request = replace(request, max_unavailable=max_unavailable)

    def connect(self, access: Access, installation: str | None) -> None:
        """Use the live cluster, and find the running controller whose limits apply, if there is one.

        Afterwards, `access` lacks only the permissions that this very drain needs.

        Raises ClusterError if the user lacks the permission to read the controller's limits, and the drain needs them.
        """
        self._request = replace(self._request, user=access.user, started=round(access.now(), 3))
        namespaces = {pod.template.namespace for pod in self._pods() if not (pod.is_daemon or pod.is_static)}
        self.access = access.narrowed_to(self._request.nodes, namespaces)
        if self._request.phase == "undo":
            return  # an undo disrupts nothing, so no limit applies
        installations = read_installations(access.target, installation, self._cluster.nodes)
        if installations.running:
            self._controller = installations.single()
        if installations.found and not installations.hidden:
            self.access = self.access.without(LIST_LEASES)  # the user may get the controller's Lease by its name
        if LIST_LEASES in self.access.missing:
            raise self.access.error()
        if installations.hidden and not (self._controller or self._request.ignores_limits):
            names = join_words(installations.hidden)
            raise ClusterError(
                f"cannot read the limits of installation {names}, because this user may not get "
                "the status Lease. To drain without those limits, add --accept limits"
            )

    def now(self) -> float:
        """Return the present time, by the API server's clock if there is a connection."""
        return self.access.now() if self.access else time.time()

    def rehearse(self) -> Rehearsal:
        """Run the drain on a simulated copy of the cluster."""
        cluster, request = self._cluster, self._request
        if request.waves is not None:
            request = replace(request, nodes=frozenset().union(*request.waves))
        notes = self._wave_notes()
        if self.access:
            cluster = _with_deployed_inject(cluster, self._controller)
        if self._controller and request.ignores_limits:
            notes.append(f"The limits, windows and pause of installation {self._controller.name} are ignored.")
        elif self._controller:
            cluster, slot_notes = with_replacements_ready(cluster, request)
            notes += slot_notes
        cluster, job_notes = with_jobs_finished(cluster, request)
        rehearsal = rehearse(cluster, self._limits_of(self._controller), request)
        return replace(rehearsal, notes=(*notes, *job_notes))

    def try_on_server(self, rehearsal: Rehearsal) -> None:
        """Send the rehearsal's writes as a server-side dry run. Raise ClusterError if the server would refuse any."""
        assert self.access is not None, "connect() comes first"
        nodes = [action.node for action in rehearsal.actions if action.verb is Verb.CORDON]
        evicted = {action.pod for action in rehearsal.actions if action.verb is Verb.EVICT}
        refusals = refusals_by_server(self.access.target, nodes, [pod for pod in self._pods() if pod.key in evicted])
        if refusals:
            raise ClusterError(f"the API server would refuse {plural(len(refusals), 'request')}: {'; '.join(refusals)}")

    def carry_out(self, rehearsal: Rehearsal, listener: DrainListener) -> DrainResult:
        """Drain or upgrade the nodes in the live cluster. Return when that is done, or when the drain has to stop."""
        return self._run_live(replace(self._request, cleared=rehearsal.cleared), listener)

    def undo(self, listener: DrainListener, *, dry_run: bool) -> DrainResult:
        """Remove the cordons and records that an earlier drain left. With `dry_run`, only list those actions."""
        if dry_run:
            return DrainResult(actions=dry_run_undo(ClusterState(self._cluster), self._request))
        return self._run_live(self._request, listener)

    def _pods(self) -> list[Pod]:
        """Return the pods that are on the drain's nodes."""
        pods = []
        for workload in self._cluster.workloads:
            pods += [pod for pod in workload.pods if pod.node in self._request.nodes]
        return pods

    def _wave_notes(self) -> list[str]:
        """Return the sentences that tell the user how a rolling upgrade takes the nodes."""
        waves = self._request.waves
        if waves is None:
            return []
        notes = []
        if upgraded := sorted(self._request.nodes.difference(*waves)):
            notes.append(
                f"This upgrade skips {named('node', upgraded)}, where the same command succeeded in an earlier run. "
                "To start from the beginning, run --undo first."
            )
        if waves:
            order = join_words(("+".join(sorted(wave)) for wave in waves), "and then", most=8)
            notes.append(f"The nodes are upgraded in {plural(len(waves), 'wave')}: {order}.")
        return notes

    def _run_live(self, request: DrainRequest, listener: DrainListener) -> DrainResult:
        """Run the drain in the live cluster, and return the result. With `--exec`, run a rolling upgrade."""
        # Imported here, because a rehearsal needs neither the controller's process nor its metrics library.
        from taintwise.commands.drain.live import live_cluster
        from taintwise.commands.drain.upgrade import RollingUpgrade
        from taintwise.controller import logs, process

        access, controller = self.access, self._controller
        assert access is not None, "connect() comes first"
        logs.configure_logs("critical")  # the listener, the report and the exit code already say what happened
        read_limits = self._read_limits if controller else None
        limits = self._limits_of(controller)

        async def run() -> DrainResult:
            """Connect to the cluster, and then run the drain or the rolling upgrade."""
            async with live_cluster(access, self._cluster, limits, read_limits, listener, request.author) as live:
                if self._command is None:
                    return await live.drain(request)
                deployed_policy = (controller.policy or Policy()) if controller else None
                return await RollingUpgrade(live, request, self._command, deployed_policy).run()

        return process.run_to_end(run())

    async def _read_limits(self, client: Client) -> DrainLimits:
        """Read the deployed controller's current limits from the cluster."""
        # The controller is looked up by name, so its limits still apply if it stops during the drain.
        name = self._controller.name if self._controller else None
        installations = await find_installations(client, name)
        return self._limits_of(installations.single())

    def _limits_of(self, controller: Installation | None) -> DrainLimits:
        """Return the controller's pause, and the parts of its policy that affect a drain."""
        if controller is None:
            return DrainLimits(Policy(limits=_UNLIMITED), None)
        # `problems` stays in the policy, because a pod should not move to a node that has a problem.
        policy = replace(controller.policy or Policy(), gates=(), inject=(), restrict=())
        if self._request.ignores_limits:
            # The drain still records its slots on the nodes, so the controller counts these nodes.
            return DrainLimits(replace(policy, limits=_UNLIMITED, paused=False), None)
        return DrainLimits(policy, ReasonCode.CLUSTER_PAUSED(controller.pause) if controller.pause else None)


def _selected_node_names(cluster: Cluster, selection: NodeSelection) -> frozenset[str]:
    """Return the names of the selected nodes that really exist. Raise InputError if there is no such node."""
    if not cluster.nodes:
        raise InputError("there is no node to drain: the input has no nodes, or this user may not list nodes")
    targets = chosen_targets(ClusterState(cluster), selection)
    # A simulation invents a node for an empty pool. There is nothing to drain on such a node.
    names = frozenset(target.node.name for target in targets if not target.node.is_assumed)
    if not names:
        raise InputError("there is no node to drain: the pool has no nodes now")
    return names


def _with_deployed_inject(cluster: Cluster, controller: Installation | None) -> Cluster:
    """Return the cluster with the deployed policy's `inject` in place of a local file's.

    Replacement pods get the tolerations that the deployed webhook injects, whatever a local policy file says.
    """
    if controller is None:
        return replace(cluster, policy=replace(cluster.policy, inject=()))
    if controller.policy is None:
        message = f"The policy of installation {controller.name} cannot be read, so the default limits are applied."
        return replace(cluster, assumptions=(*cluster.assumptions, Assumption(AssumptionKind.UNKNOWN_VALUE, message)))
    return replace(cluster, policy=replace(cluster.policy, inject=controller.policy.inject))
