"""Drain nodes in a live cluster, with the controller's own informers, control loop and worker.

The worker makes every write. This module watches the progress, and decides when the drain is over. However the drain
ends, the loop makes one last pass in the `stop` phase. That pass keeps the cordons, but gives back the detached pods
and the nodes' slots (their places under `maxDisruptedNodes`).
"""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from taintwise.commands.drain.access import Access
from taintwise.commands.drain.listeners import DrainListener
from taintwise.commands.drain.rehearsal import resident_pod_ids
from taintwise.commands.drain.result import DrainLimits, DrainResult
from taintwise.controller import watches
from taintwise.controller.actuator import Actuator
from taintwise.controller.events import Events
from taintwise.controller.informers import Informers
from taintwise.controller.metrics import Metrics
from taintwise.controller.worker import Worker
from taintwise.kube.client import Client
from taintwise.kube.errors import ApiError
from taintwise.model.cluster import Cluster
from taintwise.model.errors import ClusterError, TaintwiseError
from taintwise.model.text import join_words
from taintwise.reconcile.actions import Action
from taintwise.reconcile.drain.progress import NodeProgress, progress_of
from taintwise.reconcile.drain.request import DrainRequest
from taintwise.reconcile.loop import ControlLoop
from taintwise.reconcile.reasons import ReasonCode
from taintwise.reconcile.rules import Mode
from taintwise.state.cluster import ClusterState

LimitsReader = Callable[[Client], Awaitable[DrainLimits]]

_PROGRESS_POLL_SECONDS = 0.05
_LIMITS_POLL_SECONDS = 2
_LAST_PASS_TIMEOUT_SECONDS = 30
_LAST_EVENTS_TIMEOUT_SECONDS = 10
_STALE_WATCH_TIMEOUT_SECONDS = 120  # unless the user gave --timeout
_PERMANENT_HTTP_ERRORS = (400, 401, 403, 422)  # a retry would get the same answer


@asynccontextmanager
async def live_cluster(
    access: Access,
    cluster: Cluster,
    limits: DrainLimits,
    read_limits: LimitsReader | None,
    listener: DrainListener,
    author: str,
) -> AsyncIterator["LiveCluster"]:
    """Watch the cluster during the `with` block, which may run several drains one after another.

    `cluster` gives only the settings: the informers read the nodes and pods again. `read_limits` is called regularly,
    so that a pause or a changed limit also affects a drain that is already running. `author` goes into the Events.

    This also installs handlers for SIGTERM, SIGINT and SIGHUP, which make a running drain stop.
    """
    async with Client(access.target, qps=200, burst=300) as client, asyncio.TaskGroup() as tasks:
        settings = Cluster(policy=cluster.policy, platform=cluster.platform, server_version=cluster.server_version)
        informers = Informers(client, ClusterState(settings), tasks, period=45, retries=False)
        informers.follow(watches.for_drain())
        await informers.wait_synced()
        # A failure at the start is reported at once. Later ones are retried, because a drain may last for hours.
        informers.retries = True
        informers.on_error = listener.on_error

        live = LiveCluster(informers, access.now, limits, listener, author)
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signal_number, live.signals.append, signal_number)
        background = [tasks.create_task(live.events.run(is_busy=lambda: False))]
        if read_limits:
            background.append(tasks.create_task(live.follow_limits(read_limits)))
        try:
            yield live
            last_events = tasks.create_task(live.events.flush())
            await asyncio.wait([last_events], timeout=_LAST_EVENTS_TIMEOUT_SECONDS)
            if last_events.cancel():
                listener.on_error(ClusterError("some Events were not written: the cluster did not answer in time"))
        finally:
            informers.stop()
            for task in background:
                task.cancel()


class LiveCluster:
    """A watched cluster, and what outlasts one drain: the limits, the Events, and whether the user has interrupted."""

    def __init__(
        self, informers: Informers, now: Callable[[], float], limits: DrainLimits, listener: DrainListener, author: str
    ) -> None:
        self.informers = informers
        self.now = now  # by the API server's clock
        self.limits = limits
        self.listener = listener
        self.signals: list[int] = []  # the signals that have interrupted the command
        self.events = Events(informers.client, informers.state, "", author=author)
        self.events.clock = now
        self.events.on_error = lambda error: listener.on_error(ClusterError(f"cannot write an Event: {error}"))

    async def drain(self, request: DrainRequest) -> DrainResult:
        """Carry out the request, until its nodes are drained or the drain has to stop."""
        return await _LiveDrain(self, request).run_until_over()

    async def follow_limits(self, read_limits: LimitsReader) -> None:
        """Keep `limits` up to date with the controller's limits and pause, until this task is cancelled."""
        last_problem = ""
        while True:
            await asyncio.sleep(_LIMITS_POLL_SECONDS)
            try:
                self.limits = await read_limits(self.informers.client)
                last_problem = ""
            except TaintwiseError as error:
                # This also happens if the controller was uninstalled.
                if str(error) != last_problem:
                    self.listener.on_error(
                        ClusterError(f"cannot read the limits, so the last known limits apply: {error}")
                    )
                last_problem = str(error)


class _LiveDrain:
    """The state of one running drain."""

    def __init__(self, live: LiveCluster, request: DrainRequest) -> None:
        informers = live.informers
        self._live = live
        self._request = replace(request, residents=resident_pod_ids(informers.state, request))
        self._informers = informers
        self._listener = live.listener
        self._actions: list[Action] = []
        self._shown_skips: set[Action] = set()
        self._stopped_by: Action | None = None
        self._may_have_progressed = True
        mode = Mode(drain=self._request, is_single_pass=request.phase != "drain")
        self._loop = ControlLoop(informers.state, live.limits.policy, live.now, mode)
        self._loop.set_policy(live.limits.policy, live.limits.pause)
        self._loop.on_skip = self._on_skip
        self._pod_totals = {progress.node: progress.total for progress in progress_of(self._loop, self._request, {})}
        self._actuator = Actuator(informers, self._loop, self._on_action, lambda notice: None, Metrics())
        self._actuator.on_error = self._listener.on_error
        self._worker = Worker(self._actuator)
        informers.on_change = self._wake_worker

    async def run_until_over(self) -> DrainResult:
        """Wait until the drain is over, let the worker make the last pass, and return the result."""
        worker_task = self._informers.group.create_task(self._worker.run())
        failure, skips = await self._report_progress_until_over()

        self._start_last_pass()
        await asyncio.wait([worker_task], timeout=_LAST_PASS_TIMEOUT_SECONDS)
        was_still_running = worker_task.cancel()
        if was_still_running and not failure:
            failure = ClusterError("the cluster did not answer in time")

        nodes = progress_of(self._loop, self._request, self._pod_totals)
        if self._request.phase == "undo":
            # An undo is a single pass, so its skips and its failure are known only now.
            skips = list(self._loop.skips)
            self._show_new_skips(skips)
            failure = failure or self._actuator.failure
        self._loop.close()
        actions = [*self._actions, *skips]
        if self._stopped_by:
            actions.append(self._stopped_by)
        return DrainResult(
            actions=actions,
            nodes=nodes,
            stopped_by=self._stopped_by,
            failure=self._pods_left_detached() or failure,
            is_interrupted=bool(self._live.signals),
            seconds=self._live.now() - self._request.started,
        )

    async def _report_progress_until_over(self) -> tuple[ClusterError | None, list[Action]]:
        """Report progress to the listener until the drain finishes, fails or is interrupted.

        Return the failure that ended the drain, if any, and the skips that still applied at the end. A *skip* is an
        action that says why a pod or a node is left alone for now.
        """
        watches_current_at = time.monotonic()
        skips: list[Action] = []
        while not (self._loop.rules.mode.is_single_pass or self._live.signals):
            if self._live.limits != DrainLimits(self._loop.rules.policy, self._loop.rules.pause):
                self._loop.set_policy(self._live.limits.policy, self._live.limits.pause)
                self._wake_worker()
            if self._may_have_progressed:
                self._may_have_progressed = False
                skips = list(self._loop.skips)
                self._show_new_skips(skips)
                nodes = progress_of(self._loop, self._request, self._pod_totals)
                self._listener.on_progress(nodes)
                if _is_nothing_left_to_do(nodes, skips):
                    return _refused_evictions(skips), skips
            if self._worker.is_busy:
                self._may_have_progressed = True

            failure = self._actuator.failure
            if isinstance(failure, ApiError) and failure.status in _PERMANENT_HTTP_ERRORS:
                return failure, skips
            stale_kinds = self._informers.stale
            if not stale_kinds:
                watches_current_at = time.monotonic()
            elif time.monotonic() - watches_current_at > (self._request.timeout or _STALE_WATCH_TIMEOUT_SECONDS):
                return ClusterError(f"the drain lost its watch on {join_words(stale_kinds)}"), skips
            await asyncio.sleep(_PROGRESS_POLL_SECONDS)
        return None, skips

    def _show_new_skips(self, skips: list[Action]) -> None:
        """Pass on the skips that the listener has not had yet.

        The watch can show an eviction's effects before the eviction's reply arrives. So a node's skips are held back
        while that node has an eviction on its way. Otherwise "is terminating" would come before "evict".
        """
        expectations = self._loop.memory.expectations
        busy_nodes = {eviction.pod.node for eviction in expectations if not eviction.has_reply}
        for skip in skips:
            if skip not in self._shown_skips and skip.node not in busy_nodes and not skip.alarm:
                self._shown_skips.add(skip)
                self._listener.on_action(skip)

    def _pods_left_detached(self) -> ClusterError | None:
        """Return an error that names each pod on the drain's nodes that could not be put back, if there is any."""
        messages = []
        for key, error in self._actuator.not_reattached.items():
            pod = self._informers.state.pods.by_key.get(key)
            if pod and pod.node in self._request.nodes and not pod.terminating:
                messages.append(str(error))
        if not messages:
            return None
        return ClusterError(f"{'; '.join(messages)}. To try again, run this drain again, or run it with --undo")

    def _wake_worker(self) -> None:
        """Make the worker run another pass, and mark the progress as due for an update."""
        self._may_have_progressed = True
        self._worker.wake()

    def _on_action(self, action: Action) -> None:
        """Record a completed action for the result, queue its Kubernetes Event, and tell the listener."""
        self._actions.append(action)
        self._live.events.add(action)
        self._listener.on_action(action)

    def _on_skip(self, skip: Action) -> None:
        """Note possible progress. On the first skip with an alarm, queue an Event and stop the drain."""
        self._may_have_progressed = True
        if skip.alarm and self._stopped_by is None:
            self._stopped_by = skip
            self._live.events.add(skip)
            self._start_last_pass()  # at once, so that no eviction is sent for another node

    def _start_last_pass(self) -> None:
        """Switch the loop to one final pass in the `stop` phase, unless it is already in a final pass."""
        if not self._loop.rules.mode.is_single_pass:
            self._loop.set_mode(Mode(drain=replace(self._request, phase="stop"), is_single_pass=True))
            self._wake_worker()


def _is_nothing_left_to_do(nodes: list[NodeProgress], skips: list[Action]) -> bool:
    """Decide whether each node is drained, or has only pods left whose eviction the API server refuses."""
    given_up = {skip.node for skip in skips if skip.reason.code is ReasonCode.ONLY_DENIED_LEFT}
    return all(node.is_drained or node.node in given_up for node in nodes)


def _refused_evictions(skips: list[Action]) -> ClusterError | None:
    """Return an error that names the pods whose eviction the API server refused, if there are any."""
    denied = [skip for skip in skips if skip.reason.code is ReasonCode.EVICTION_DENIED]
    if not denied:
        return None
    pods = join_words((skip.pod for skip in denied), most=10)
    answers = "; ".join(list(dict.fromkeys(str(skip.reason.subjects[0]) for skip in denied))[:3])
    return ClusterError(f"the drain could not evict {pods}, because {answers}")
