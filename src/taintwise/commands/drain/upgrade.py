"""A rolling upgrade in place, for `drain --exec`.

The nodes go in waves. Each wave is an ordinary drain. Then the command runs for each node of the wave, the upgrade
waits until the node is healthy, and an ordinary undo uncordons the node. The next wave starts when the pods that were
waiting for these nodes are Ready. If anything fails, the upgrade stops, and the node that failed stays cordoned.

A *wave* is a set of nodes that are upgraded at the same time. The *upgrade record* is a node annotation which says that
the command has succeeded for that node. A *gate* is a policy entry that keeps a taint on a node until the node's
DaemonSet pods or conditions are ready.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection

import msgspec
from msgspec.structs import replace

from taintwise.commands.drain.live import LiveCluster
from taintwise.commands.drain.result import DrainResult
from taintwise.commands.drain.upgrade_command import run_command
from taintwise.commands.drain.upgrade_record import UpgradeRecord, command_hash, upgrade_record_of
from taintwise.kube.errors import ForbiddenError, NotFoundError
from taintwise.kube.node_heartbeat import last_heartbeat
from taintwise.kube.resources import NODES
from taintwise.model.errors import ClusterError
from taintwise.model.nodes import Node
from taintwise.model.policy import Policy
from taintwise.model.text import join_words, named
from taintwise.model.units import Duration
from taintwise.reconcile.actions import Action
from taintwise.reconcile.drain.progress import NodeProgress
from taintwise.reconcile.drain.request import UPGRADE_ANNOTATION, DrainRequest
from taintwise.reconcile.node_record import record_of
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.lifecycle import uncordoned
from taintwise.state.taint_classes import TaintClasses

_POLL_SECONDS = 0.25
_SCHEDULED_WITHIN = 60  # seconds for the scheduler to place a Pending pod that fits on a node that has come back
_TAINTED_WITHIN = 5  # seconds for the controller manager to taint a cordoned node
_NOT_READY_TAINT_KEYS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def _has_cordon_taint(node: Node) -> bool:
    return uncordoned(node).taints != node.taints


class RollingUpgrade:
    """One run of a rolling upgrade. `policy` is the running controller's policy, if a controller runs."""

    def __init__(self, live: LiveCluster, request: DrainRequest, command: str, policy: Policy | None) -> None:
        self._live = live
        self._state = live.informers.state
        self._request = request
        self._command = command
        self._policy = policy
        self._actions: list[Action] = []
        self._progress = {name: NodeProgress(name, False, 0, 0, ()) for name in sorted(request.nodes)}
        self._upgraded_earlier = request.nodes.difference(*request.waves or ())
        self._upgraded = set(self._upgraded_earlier)
        self._problems: list[str] = []
        self._ending = DrainResult(actions=())  # of the drain or the undo that ended the upgrade, if one did

    async def run(self) -> DrainResult:
        """Upgrade wave after wave, until all nodes are back in service or the upgrade has to stop."""
        waves = self._request.waves or ()
        for number, wave in enumerate(waves, start=1):
            if self._must_stop:
                break
            self._live.listener.on_note("wave", f"{number} of {len(waves)}: {named('node', sorted(wave))}")
            await self._upgrade_wave(wave)
        if self._upgraded == self._request.nodes and not self._must_stop:
            await self._remove_records()
        for name in self._upgraded:
            self._progress[name] = replace(self._progress[name], is_drained=True)
        return replace(
            self._ending,
            actions=self._actions,
            nodes=list(self._progress.values()),
            upgraded=frozenset(self._upgraded),
            upgraded_earlier=self._upgraded_earlier,
            problems=tuple(self._problems),
            is_interrupted=bool(self._live.signals),
            seconds=self._live.now() - self._request.started,
        )

    @property
    def _must_stop(self) -> bool:
        """Whether a signal, a failed step or a stopped drain has ended the upgrade early."""
        return bool(self._live.signals or self._problems or self._ending.failure or self._ending.stopped_by)

    async def _upgrade_wave(self, wave: frozenset[str]) -> None:
        """Drain the wave's nodes, run the command for each of them, and put the healthy ones back in service."""
        to_drain = frozenset(name for name in wave if not self._has_record(name))
        for name in sorted(to_drain - self._state.nodes.keys()):
            # An autoscaler may remove a node before its turn.
            self._live.listener.on_note("skip", f"{name}: the node no longer exists, so the command is not run")
            self._upgraded.add(name)
            wave, to_drain = wave - {name}, to_drain - {name}
        if to_drain:
            result = await self._run_request(to_drain, replace(self._request, started=round(self._live.now(), 3)))
            self._progress.update({progress.node: progress for progress in result.nodes})
            if self._must_stop:
                return
        self._live.listener.on_progress([])  # the command may want to ask for a password on the terminal

        names = sorted(wave)
        are_healthy = await asyncio.gather(*(self._upgrade_node(name, name in to_drain) for name in names))
        healthy = frozenset(name for name, is_healthy_now in zip(names, are_healthy, strict=True) if is_healthy_now)
        if not healthy:
            return
        await self._let_cordon_taints_arrive(healthy)
        pending = {pod.key for pod in self._state.pods.on("") if pod.awaits_node}
        result = await self._run_request(healthy, replace(self._request, phase="undo"))
        if result.failure:
            return
        self._upgraded |= healthy
        if not self._must_stop:
            give_up_at = time.monotonic() + _SCHEDULED_WITHIN
            await self._wait(join_words(sorted(healthy)), lambda: self._why_not_in_use(healthy, pending, give_up_at))

    async def _let_cordon_taints_arrive(self, names: Collection[str]) -> None:
        """Wait a moment until Kubernetes has put the cordon's taint on these nodes.

        After a very quick wave, the taint could otherwise arrive after the uncordon. The next wave would then find no
        room on these nodes, and stop.
        """
        give_up_at = time.monotonic() + _TAINTED_WITHIN
        while time.monotonic() < give_up_at:
            nodes = [self._state.nodes[name] for name in names if name in self._state.nodes]
            if all(_has_cordon_taint(node) for node in nodes if node.unschedulable):
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _run_request(self, nodes: frozenset[str], request: DrainRequest) -> DrainResult:
        """Drain these nodes, or uncordon them if `request.phase` is "undo". Return the result.

        The actions are saved for the upgrade's final result. If the request fails or is stopped, `_must_stop` becomes
        true.
        """
        result = await self._live.drain(replace(request, nodes=nodes))
        self._actions.extend(result.actions)
        if result.failure or result.stopped_by:
            self._ending = result
        return result

    async def _upgrade_node(self, name: str, runs_command: bool) -> bool:
        """Run the command for a drained node, and return whether the node has come back healthy.

        If `runs_command` is false, the command has succeeded in an earlier run, so only wait for the node. A failure is
        added to `_problems`, which stops the upgrade.
        """
        listener = self._live.listener
        if runs_command:
            node = self._state.nodes.get(name)
            if node is None or not node.unschedulable:
                self._problems.append(f"node {name} was deleted or uncordoned, so the command was not run")
                return False
            listener.on_note("exec", f"{name}: running the command")
            began = time.monotonic()
            exit_code = await run_command(self._live, self._command, name)
            if exit_code:
                ending = f"exited with code {exit_code}" if exit_code > 0 else f"was ended by signal {-exit_code}"
                self._problems.append(f"the command {ending} for node {name}, so that node stays cordoned")
                return False
            listener.on_note("exec", f"{name}: the command succeeded after {Duration(round(time.monotonic() - began))}")
        else:
            listener.on_note("skip", f"{name}: the command has already succeeded in an earlier run")
        first_heartbeat = None

        async def why_not_back() -> str:
            """Return why the node is not back in service after the command, or "" if the node is back.

            Also write the upgrade record to the node again, if the node has lost the record.
            """
            nonlocal first_heartbeat
            node = self._state.nodes.get(name)
            if node is None:
                return "the node has not registered again"
            # A command that reinstalls the machine makes a new Node object, so the record may be lost at any time.
            if not self._has_record(name):
                record = UpgradeRecord(command=command_hash(self._command), finished_at=round(self._live.now()))
                await self._write_record(name, msgspec.json.encode(record).decode())
            if reason := self._why_unhealthy(node):
                return reason
            # A node that has just gone down still says Ready for most of a minute.
            heartbeat = await self._heartbeat(name)
            first_heartbeat = first_heartbeat or heartbeat
            return (
                "the kubelet has not reported since the command ended"
                if heartbeat and heartbeat == first_heartbeat
                else ""
            )

        return await self._wait(name, why_not_back)

    async def _wait(self, subject: str, why_waiting: Callable[[], Awaitable[str]]) -> bool:
        """Poll `why_waiting` until it returns "", and then return True.

        Return False if the user interrupts, or if --timeout passes. A timeout is also added to `_problems`, which stops
        the upgrade. `subject` names the nodes in the messages.
        """
        timeout = self._request.timeout
        began = time.monotonic()
        while True:
            pause = _POLL_SECONDS
            try:
                reason = await why_waiting()
            except ClusterError as error:
                # An upgrade of a control-plane node restarts the API server, so errors are retried.
                self._live.listener.on_error(error)
                reason, pause = "a request to the API server has failed", 2
            if self._live.informers.stale and not reason:
                reason = "the connection to the API server is not restored yet"
            if not reason:
                return True
            if self._live.signals:
                return False
            if timeout and time.monotonic() > began + timeout:
                self._problems.append(f"--timeout of {Duration(timeout)} has passed for {subject}, and {reason}")
                return False
            self._live.listener.on_note("wait", f"{subject}: {reason}")
            await asyncio.sleep(pause)

    def _why_unhealthy(self, node: Node) -> str:
        """Return why the node must not take pods yet, or "" if the node is Ready and its gates are open."""
        if not node.is_ready:
            return "the node is not Ready"
        policy = self._policy or self._state.policy
        startup_taints = TaintClasses(policy, self._state.cluster.pools).startup(uncordoned(node).taints)
        for taint in node.taints:
            if taint in startup_taints or taint.key in _NOT_READY_TAINT_KEYS:
                return f"the node still has the taint {taint}"
        if self._policy:
            for gate_name, gate in record_of(node).gates.items():
                if gate.taints:
                    return f"gate {gate_name} is closed"
                if gate.boot_id != node.boot_id:
                    return f"the controller has not checked gate {gate_name} since the node rebooted"
        return ""

    async def _why_not_in_use(self, nodes: Collection[str], pending: Collection[str], give_up_at: float) -> str:
        """Return why the next wave cannot start yet, or "" if the next wave can start.

        The upgraded `nodes` must lose the cordon's taint. The `pending` pods (as namespace/name) must be scheduled if
        they fit, and must be Ready if they land on these nodes. After the monotonic time `give_up_at`, only the wait
        for Ready remains.
        """
        state = self._state
        is_scheduler_awaited = time.monotonic() < give_up_at
        for name in nodes:
            node = state.nodes.get(name)
            if is_scheduler_awaited and node and not node.unschedulable and _has_cordon_taint(node):
                return "Kubernetes has not removed the cordon's taint yet"
        for key in sorted(pending):
            pod = state.pods.by_key.get(key)
            if pod is None or pod.terminating or pod.is_finished:
                continue
            if pod.node in nodes and not is_healthy(pod):
                return f"pod {key} was waiting for a node, and is not Ready yet"
            if pod.awaits_node and is_scheduler_awaited and state.scheduler_with_pods.assess(pod.template).feasible:
                return f"pod {key} was waiting for a node, and is not scheduled yet"
        return ""

    async def _heartbeat(self, name: str) -> str:
        """Return when the node's kubelet last renewed its Lease, or "" if that cannot be known."""
        try:
            return await last_heartbeat(self._live.informers.client, name)
        except ForbiddenError:
            self._live.listener.on_note(
                "note", f"{name}: this user may not list Leases, so the kubelet's heartbeat is not checked"
            )
            return ""

    def _has_record(self, name: str) -> bool:
        """Return whether the node's upgrade record says that this command has already succeeded for the node."""
        node = self._state.nodes.get(name)
        return node is not None and upgrade_record_of(node, self._command) is not None

    async def _write_record(self, name: str, text: str | None) -> None:
        """Set the node's upgrade record, or remove the record if `text` is None."""
        informers = self._live.informers
        patch = {"metadata": {"annotations": {UPGRADE_ANNOTATION: text}}}
        informers.saw_node(await informers.client.patch(NODES, name, patch))

    async def _remove_records(self) -> None:
        """Remove every node's upgrade record, because the upgrade is complete."""
        names = sorted(name for name in self._request.nodes if self._has_record(name))
        replies = await asyncio.gather(*(self._write_record(name, None) for name in names), return_exceptions=True)
        for name, reply in zip(names, replies, strict=True):
            if isinstance(reply, BaseException) and not isinstance(reply, NotFoundError):
                advice = f"Run taintwise drain --undo {name}, or the next upgrade with this command will skip the node"
                failure = ClusterError(f"cannot remove {UPGRADE_ANNOTATION} from node {name}: {reply}. {advice}")
                self._live.listener.on_error(failure)
                self._ending = replace(self._ending, failure=failure)
