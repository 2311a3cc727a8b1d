"""Lists the events that would evict a running pod, and how long each eviction would take."""

from collections.abc import Iterator

from taintwise.catalog.owners import lifted_budget
from taintwise.commands.explain.result import Eviction
from taintwise.model.nodes import Node
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import NO_EXECUTE, Taint
from taintwise.model.text import join_words, named
from taintwise.model.units import Duration
from taintwise.model.workloads import Pod, Replacement, Workload
from taintwise.reconcile.eviction.evictor import taints_to_evict_for, untolerated_by
from taintwise.scheduling import node_states as states
from taintwise.scheduling.devices.taints import device_eviction_delay
from taintwise.scheduling.taint_eviction import eviction_delay
from taintwise.state.after_eviction import Sequel, after_eviction, unready_predecessor, waits_for_predecessor
from taintwise.state.cluster import ClusterState

# Represents every NoExecute taint whose key the pod's tolerations do not name.
_UNNAMED_TAINT = Taint("any other key", "", NO_EXECUTE)


def evictions_of(state: ClusterState, workload: Workload, pod: Pod, template: PodTemplate) -> Iterator[Eviction]:
    """Yield what would evict the pod: first the taints that exist now, then possible taints, and then a drain."""
    if pod.is_static:
        yield Eviction("any taint, or a drain", None, "never, because this is a static pod")
        return
    tolerations = template.shape.tolerations
    node = state.initial.index.node(pod.node)
    present = node.taints if node else ()
    evicting = [taint for taint in present if eviction_delay(tolerations, [taint]) is not None]
    if evicting:
        delay = eviction_delay(tolerations, present)
        timer = f"within {Duration(delay)}; the eviction timer is already running" if delay else "now"
        yield Eviction(f"its node has the {named('taint', evicting)}", delay, timer)
    yield from _device_taint_evictions(state, pod)
    if node:
        yield from _policy_evictions(state, pod, node)
    grace = state.policy.cluster.node_monitor_grace_period
    for trigger, taint, lag in (
        ("its node becomes NotReady", states.NOT_READY_EVICTS, ""),
        (
            "its node becomes unreachable",
            states.UNREACHABLE_EVICTS,
            f". Kubernetes adds the taint at least {grace} after the last heartbeat",
        ),
    ):
        if taint not in evicting:
            delay = eviction_delay(tolerations, [taint])
            yield Eviction(
                trigger, delay, "never" if delay is None else f"{_delay_phrase(delay)} the taint is added{lag}"
            )
    # Any other taint is treated like _UNNAMED_TAINT, unless a toleration gives its key a timeout.
    timed_taints = []
    for toleration in tolerations:
        if toleration.key and toleration.seconds is not None:
            timed_taints.append(Taint(toleration.key, toleration.value, NO_EXECUTE))
    for taint in dict.fromkeys([*timed_taints, _UNNAMED_TAINT]):
        if taint not in (*evicting, states.NOT_READY_EVICTS, states.UNREACHABLE_EVICTS):
            delay = eviction_delay(tolerations, [taint])
            trigger = "any other NoExecute taint" if taint is _UNNAMED_TAINT else f"the taint {taint}"
            yield Eviction(trigger, delay, "never" if delay is None else f"{_delay_phrase(delay)} the taint is added")
    yield _drain_eviction(state, workload, pod)


def _delay_phrase(delay: int) -> str:
    """Return the start of a phrase about a delay, such as `5m after` or `as soon as`."""
    return f"{Duration(delay)} after" if delay else "as soon as"


def _device_taint_evictions(state: ClusterState, pod: Pod) -> Iterator[Eviction]:
    """Yield the evictions that taints on the pod's allocated devices cause now, or would cause."""
    inventory = state.scheduler_with_pods.devices
    allocated_devices = []
    for claim in inventory.claims_of(pod):
        allocated_devices += list(claim.allocated)
    for allocated in allocated_devices:
        device = inventory.by_id.get(allocated.id)
        if not device:
            continue
        for taint, is_sure in inventory.taints(device).items():
            if (delay := device_eviction_delay(allocated.tolerations, taint)) is not None:
                trigger = f"its device {allocated.id} {'has' if is_sure else 'may have'} the device taint {taint}"
                yield Eviction(trigger, delay, f"{Duration(delay)} after the taint's timeAdded" if delay else "now")
    if allocated_devices or pod.template.shape.resource_claims:
        # If the claim is not in the input, assume that it has no tolerations.
        delays = [device_eviction_delay(allocated.tolerations, _UNNAMED_TAINT) for allocated in allocated_devices] or [
            0
        ]
        delay = min((seconds for seconds in delays if seconds is not None), default=None)
        detail = (
            "never"
            if delay is None
            else f"{_delay_phrase(delay)} the taint is added; the pod's own tolerations do not count"
        )
        trigger = "any other NoExecute device taint"
        yield Eviction(
            trigger, delay, detail if allocated_devices else f"{detail}, and its ResourceClaim is not in the input"
        )


def _policy_evictions(state: ClusterState, pod: Pod, node: Node) -> Iterator[Eviction]:
    """Yield an eviction if the node has a taint for which the policy's `evict` section would evict the pod.

    The policy's exceptions and rate limits are not checked here.
    """
    evict = state.policy.evict
    if (
        evict
        and not evict.dry_run
        and (violations := untolerated_by(pod, taints_to_evict_for(evict, node, state.classes)))
    ):
        taints = dict.fromkeys(violation.taint for violation in violations)
        trigger = f"its node has the {named('taint', taints)}"
        yield Eviction(
            trigger,
            0,
            "taintwise run evicts the pod, unless the policy's evict section excludes the pod or a limit is reached",
        )


def _drain_eviction(state: ClusterState, workload: Workload, pod: Pod) -> Eviction:
    """Return what `kubectl drain` would do to the pod."""
    if workload.is_agent and workload.replacement is not Replacement.NODE_BOUND:
        return Eviction("a drain", None, "never, because a drain does not evict a DaemonSet's pods")
    budgets = sorted(budget.name for budget in state.initial.budgets.covering(pod.template))
    if len(budgets) > 1:
        return Eviction(
            "a drain", None, f"never, because more than one PodDisruptionBudget covers the pod ({join_words(budgets)})"
        )
    when = f"as soon as PodDisruptionBudget {budgets[0]} allows" if budgets else "immediately"
    if budgets and (lifted := lifted_budget(pod.template)) and lifted.has_name(budgets[0]):
        when += f" (after the cordon, {lifted.operator} {lifted.how})"
    if pod.owner is None:
        return Eviction("a drain", 0, f"{when}, with --force; nothing recreates the pod")
    after = after_eviction(state, pod)
    if after.sequel is not Sequel.REPLACED:
        return Eviction("a drain", 0, f"{when}; {after.reason}")
    if predecessor := unready_predecessor(state, pod):
        return Eviction("a drain", 0, f"{when}; {waits_for_predecessor(predecessor)}")
    return Eviction("a drain", 0, when)
