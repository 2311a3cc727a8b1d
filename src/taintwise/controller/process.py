"""The life of the controller's process: start-up, leader election, and a clean exit."""

import asyncio
import contextlib
import gc
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from taintwise import __version__
from taintwise.controller.informers import Informers
from taintwise.controller.leader import Leader, PassResult
from taintwise.controller.logs import log
from taintwise.controller.manager import Manager
from taintwise.controller.metrics import Metrics
from taintwise.controller.options import Leadership, Options
from taintwise.controller.policies.files import WatchedPolicyFiles
from taintwise.controller.policies.watch import read_policies
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import load_client_config
from taintwise.kube.errors import NotLeaderError
from taintwise.kube.identity import new_identity, persistent_identity
from taintwise.kube.leader_election import Election
from taintwise.model.cluster import Cluster
from taintwise.model.errors import TaintwiseError
from taintwise.model.policy import Policy
from taintwise.state.cluster import ClusterState

T = TypeVar("T")
Server = Callable[[Manager], contextlib.AbstractAsyncContextManager[None]]


def run_forever(options: Options, webhook: Server | None = None) -> None:
    """Run the controller, and the webhook if one is given, until SIGTERM or SIGINT."""
    files = WatchedPolicyFiles(options.policy_files)
    run_to_end(_until_signalled(lambda: _serve(options, files, webhook)))


def with_policy_objects(options: Options, files: Policy) -> tuple[Policy, dict[str, str]]:
    """Merge the cluster's Policy objects into `files`. Return the result, and why each rejected object is rejected."""

    async def read() -> tuple[Policy, dict[str, str]]:
        async with _connect(options) as client:
            return await read_policies(client, options, files)

    return run_to_end(read())


def run_once(options: Options, policy: Policy) -> PassResult:
    """Reconcile the cluster in a single pass, for `run --once`."""
    return run_to_end(_single_pass(options, policy, Leader.run_once))


def clean_up(options: Options, declared: Cluster) -> PassResult:
    """Remove what taintwise has put on the nodes. `declared` has the policy, and any pools read from files."""
    return run_to_end(_single_pass(options, declared.policy, lambda leader: leader.clean_up(declared.pools)))


async def _serve(options: Options, files: WatchedPolicyFiles, webhook: Server | None) -> None:
    """Start the servers, then lead. With leader election, wait for the Lease again whenever it is lost."""
    async with _connect(options) as client, asyncio.TaskGroup() as group, contextlib.AsyncExitStack() as servers:
        log.info("started", version=__version__, server=str(client.target.server), dry_run=options.dry_run)
        manager = Manager(client, options, files, group, has_webhook=webhook is not None)
        if webhook:
            await servers.enter_async_context(webhook(manager))
        if options.listen:
            from taintwise.controller.health import serving_health

            await servers.enter_async_context(serving_health(manager, *options.listen))
        # Without this, each full garbage collection would scan the imported code while admission reviews wait.
        gc.freeze()
        election = _election(client, options)
        if election is None:
            return await manager.lead(new_identity())
        while True:
            try:
                await election.lead(lambda: manager.lead(election.identity))
            except NotLeaderError as error:
                log.warning("no longer the leader", error=str(error))
                manager.stand_by()


async def _single_pass(options: Options, policy: Policy, work: Callable[[Leader], Awaitable[PassResult]]) -> PassResult:
    """Connect, take the Lease if leader election is on, and run `work` once. A failed watch ends the pass."""
    async with _connect(options) as client:

        async def as_leader() -> PassResult:
            """Run `work` as the leader, with watches of its own."""
            async with asyncio.TaskGroup() as group:
                state = ClusterState(Cluster(policy=policy), options.own_namespace)
                informers = Informers(client, state, group, period=options.watch_timeout, retries=False)
                return await work(Leader(informers, options, Metrics(), group))

        election = _election(client, options)
        return await (election.lead(as_leader) if election else as_leader())


def _connect(options: Options) -> Client:
    """Return a client for the API server. In a dry run the client refuses to write."""
    client = Client(load_client_config(options.kubeconfig, options.context), qps=options.qps, burst=options.burst)
    if options.dry_run:
        client.may_write = lambda: False  # a safety net, because a dry run should never try to write
    return client


def _election(client: Client, options: Options) -> Election | None:
    """Return the leader election, or None if it is off. A dry run writes no Lease, so each replica plans alone."""
    lease: Leadership | None = options.leadership
    if lease is None or options.dry_run:
        return None
    namespace = options.home(client.target.namespace)
    return Election(
        client,
        options.lease_name,
        namespace,
        identity=lease.identity or persistent_identity(f"{client.target.server}/{namespace}/{options.lease_name}"),
        duration=lease.duration,
        renew_deadline=lease.renew_deadline,
        retry_period=lease.retry_period,
        on_error=lambda error: log.warning("cannot read or write the leader Lease", error=str(error)),
    )


async def _until_signalled(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run `work`, and cancel it on SIGTERM or SIGINT."""
    task, loop = asyncio.create_task(work()), asyncio.get_running_loop()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, task.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await task
    log.info("stopped")


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run the coroutine on a new event loop, and return its result.

    Task groups wrap errors in ExceptionGroups. If all the errors are TaintwiseErrors, the first is raised unwrapped,
    so that the user sees its message and no traceback.
    """
    try:
        return asyncio.run(work)
    except ExceptionGroup as group:
        expected, others = group.split(TaintwiseError)
        if others or expected is None:
            raise
        error: BaseException = expected
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None
