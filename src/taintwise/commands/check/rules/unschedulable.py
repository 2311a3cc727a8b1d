"""Rule `unschedulable`: no node or pool accepts a workload, or taints keep some of its replicas from being placed.

For example, a Deployment selects the nodes with `pool: gpu`, but does not tolerate their taint `gpu=true:NoSchedule`.
The rule tests empty nodes, so its answer does not depend on how busy the cluster is today.
"""

from collections import defaultdict
from collections.abc import Iterator

from taintwise.catalog.providers import COMPUTE_TYPE_LABEL, FARGATE
from taintwise.catalog.taints import CONTROL_PLANE_KEYS, TaintClass
from taintwise.commands.check.rules.rule import Diagnostic, Rule, describe_nodes_and_pools, with_fix_command
from taintwise.commands.common.advice import KEEP_OFF_FARGATE, SELECT_FOR_FARGATE, mistaken_toleration, untaint_advice
from taintwise.commands.common.replicas import Shortfall, fits_nodes, replica_shortfall
from taintwise.commands.common.unseen_pools import may_have_pool_at_zero
from taintwise.commands.explain.room import with_figures
from taintwise.model.findings import Severity
from taintwise.model.origins import FieldRef
from taintwise.model.shapes import DEFAULT_SCHEDULER
from taintwise.model.taints import Toleration
from taintwise.model.text import join_words, plural, sentence
from taintwise.model.workloads import Replacement, Workload
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter
from taintwise.scheduling.filters.pool import NOT_IN_PROFILE, Answer
from taintwise.scheduling.node_index import NodeSet
from taintwise.state.cluster import ClusterState
from taintwise.state.placement import Placement, find_placement

# The refusing pools are not causes: a workload that fits nowhere has the same problem after a pool is added.
_FITS_NOWHERE = ("fits no node",)
_MOST_REASONS = 4
_FIELD_BY_FILTER = {Filter.NODE_NAME: "nodeName", Filter.SPREAD: "topologySpreadConstraints", Filter.VOLUMES: "volumes"}
_Reasons = dict[Blocker, tuple[NodeSet, list[str]]]  # the nodes and declared pools that each blocker applies to


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic if the workload's pods are rejected, fit nowhere, or cannot all be placed."""
    # A DaemonSet is checked only for Fargate here. The agent-gap rule reports the nodes that a DaemonSet misses.
    if workload.replacement is Replacement.SAME_NODE:
        yield from _check_daemon_set_on_fargate(state, workload)
    if workload.is_agent or not workload.makes_pods or not workload.replicas:
        return
    admitted = state.admission_chain.admit(workload)
    if admitted.kueue.unknown:
        return  # an assumption says what the input lacks
    if admitted.kueue.refusal:
        message = sentence(admitted.refusal_clause)
        yield Diagnostic(
            Severity.WARNING, workload.place(), message, admitted.kueue.remedy, causes=("not admitted by Kueue",)
        )
        return
    if admitted.refusal:
        message = f"The API server refuses the pods: {admitted.refusal}."
        yield Diagnostic(
            Severity.ERROR,
            workload.place(),
            message,
            "Change either the pod spec or the setting that it conflicts with.",
            causes=("refused by the API server",),
        )
        return
    if fits_nodes(state, admitted.template, workload.replicas):
        return
    is_certain = state.cluster.is_complete and admitted.template.shape.scheduler_name == DEFAULT_SCHEDULER
    severity = Severity.ERROR if is_certain else Severity.WARNING
    placement = find_placement(state, admitted.template)
    if not placement.nodes and not placement.pools_answering(Answer.YES, Answer.UNKNOWN):
        if may_have_pool_at_zero(state, admitted.template):
            severity = Severity.WARNING
        reasons = _nearest_reasons(state, placement)
        # More volumes may exist than the input shows, and Kueue may also pick another flavor.
        if admitted.kueue.alternatives or any(blocker.cause is BlockerCause.NO_VOLUME for blocker in reasons):
            severity = Severity.WARNING
        yield _fits_nowhere_diagnostic(state, workload, reasons, severity)
    elif shortfall := replica_shortfall(state, placement, workload.replicas):
        yield _too_few_nodes_diagnostic(state, workload, shortfall, severity)


def _check_events(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a warning from the events of the workload's Pending pods, when placement cannot be computed."""
    if not any(pod.reports for pod in workload.pods):
        return
    # Imported here, because most inputs have no events and `check` must start quickly.
    from taintwise.commands.explain.history import explain_progress
    from taintwise.commands.explain.reported import explain_reported, refusing_reports

    refused = [pod for pod in workload.pods if pod.awaits_node and refusing_reports(pod)]
    if pods := [pod for pod in refused if explain_progress(workload, pod) is None]:
        explanation = explain_reported(state, workload, pods[-1])
        message = (
            f"The pod is Pending, because {refusing_reports(pods[-1])[0].reporter} found no node for it: "
            f"{explanation.cause}."
        )
        hint = " ".join(explanation.remedies[:_MOST_REASONS])
        keys = tuple(pod.key for pod in pods)
        pools = tuple(sorted({group.pool for group in explanation.groups if group.pool}))
        yield Diagnostic(
            Severity.WARNING, workload.place("tolerations"), message, hint, pools=pools, pods=keys, causes=_FITS_NOWHERE
        )


def _check_daemon_set_on_fargate(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a warning if a DaemonSet gets pods for Fargate nodes, where they stay Pending."""
    fargate = state.initial.index.by_label.get(COMPUTE_TYPE_LABEL, {}).get(FARGATE, 0)
    ignored = (Filter.RESOURCES, Filter.PORTS)
    if fargate and (
        nodes := fargate & state.initial.empty_scheduler.assess(state.admitted(workload)).feasible_ignoring(*ignored)
    ):
        places = describe_nodes_and_pools(state, nodes)
        message = (
            f"The DaemonSet creates pods for {places}. Those pods stay Pending, because Fargate does not run "
            "DaemonSets."
        )
        place = workload.place("tolerations")
        yield Diagnostic(
            Severity.WARNING, place, message, sentence(KEEP_OFF_FARGATE), nodes, (FARGATE,), pods=(), causes=(FARGATE,)
        )


def _nearest_reasons(state: ClusterState, placement: Placement) -> _Reasons:
    """Return why the selected nodes and pools reject the workload, with the nodes and pools for each reason.

    A reason is a `Blocker`, such as an untolerated taint. If the workload selects no node or pool, return the reasons
    why it selects nothing.
    """
    filter_result = placement.filter_result
    selection_filters = (Filter.NODE_NAME, Filter.NODE_AFFINITY)
    other_filters = [node_filter for node_filter in Filter if node_filter not in selection_filters]
    nodes = filter_result.feasible_ignoring(*other_filters)
    pools = {pool: fit for pool, fit in placement.pools.items() if fit.is_selected}
    reported_filters = set(Filter) - {Filter.POD_AFFINITY}
    if not nodes and not pools:
        nodes = state.initial.index.all
        pools = placement.pools
        reported_filters = {*selection_filters, Filter.VOLUMES, Filter.SPREAD}

    blocked_nodes: defaultdict[Blocker, NodeSet] = defaultdict(int)
    for blocker, refused in filter_result.refusals:
        blocked_nodes[blocker] |= refused & nodes
    blocked_pools = defaultdict(list)
    for pool, fit in pools.items():
        for blocker in fit.blockers:
            blocked_pools[blocker].append(pool.name)

    reasons = {}
    for blocker in [*blocked_nodes, *blocked_pools]:
        if blocker.filter in reported_filters and (blocked_nodes[blocker] or blocked_pools[blocker]):
            reasons[blocker] = (blocked_nodes[blocker], blocked_pools[blocker])
    return reasons


def _fits_nowhere_diagnostic(
    state: ClusterState, workload: Workload, reasons: _Reasons, severity: Severity
) -> Diagnostic:
    """Report that no node or pool accepts the workload, with the main reasons."""
    considered = "no node or pool" if state.cluster.is_complete else "no node or pool in the input"
    outcome = "fails" if workload.template.shape.node_name and state.initial.nodes else "stays Pending"
    sentences = [f"The pod {outcome}, because {considered} accepts it."]
    sentences += _reason_sentences(state, workload, reasons) or ["Every pool has a size of zero."]
    message = " ".join(sentences)
    place, hint, miss = _advice(state, workload, list(reasons))
    nodes = 0
    pools: set[str] = set()
    for blocked_nodes, blocked_pools in reasons.values():
        nodes |= blocked_nodes
        pools.update(blocked_pools)
    pools |= {name for name, members in state.initial.nodes_by_pool.items() if members & nodes}
    return Diagnostic(
        severity,
        place,
        f"{message} The pod {miss}." if miss else message,
        hint,
        nodes,
        tuple(sorted(pools)),
        causes=_FITS_NOWHERE,
    )


def _reason_sentences(state: ClusterState, workload: Workload, reasons: _Reasons) -> list[str]:
    """Return a sentence for each main reason, such as "Node a: the pod does not tolerate gpu:NoSchedule."."""
    shape = state.admitted(workload).shape
    sentences = []
    for blocker, (nodes, pools) in reasons.items():
        if nodes and not pools:
            # Only nodes have figures: a pool that is declared in a file has no allocatable amounts.
            clause = with_figures(state, shape, nodes, blocker).clause
        else:
            clause = blocker.clause
        sentences.append(sentence(f"{describe_nodes_and_pools(state, nodes, pools)}: {clause}"))
    if len(sentences) > _MOST_REASONS:
        shown = _MOST_REASONS - 1
        sentences[shown:] = [f"There are {len(sentences) - shown} more reasons, which `taintwise explain` lists."]
    return sentences


def _advice(state: ClusterState, workload: Workload, blockers: list[Blocker]) -> tuple[FieldRef, str, str]:
    """Return the field to look at, the hint, and a description of a toleration that almost matches (or "").

    The first case that applies decides the advice, so the likeliest mistakes are tested first.
    """
    taints = [blocker.taint for blocker in blockers if blocker.taint]
    permanent = [taint for taint in taints if state.classes.of(taint) is TaintClass.LASTING]
    for taint in permanent:
        if miss := mistaken_toleration(state, state.admitted(workload), workload.template.shape.tolerations, taint):
            hint = with_fix_command(f"Change the toleration to {miss.corrected}", workload)
            return workload.place("tolerations", miss.position, miss.field), hint, miss.text
    if permanent:
        toleration = Toleration.of(permanent[0])
        hint = (
            f"Add a toleration for the pool that the pod should run in, such as {toleration}, or provide a pool "
            "without taints."
        )
        if untaint := untaint_advice(state, permanent):
            hint = untaint if permanent[0].key in CONTROL_PLANE_KEYS else f"Add the toleration {toleration}. {untaint}"
        return workload.place("tolerations"), "" if workload.managed_by else hint, ""
    if any(blocker.cause is BlockerCause.KUBELET for blocker in blockers):
        hint = "Replace nodeName with a nodeSelector, or fix the condition that makes the kubelet refuse the pod."
        return workload.place("nodeName"), hint, ""
    if state.classes.permanent(taints) or NOT_IN_PROFILE in blockers:
        return workload.place(), f"A toleration does not help: {SELECT_FOR_FARGATE}, or add a node group.", ""
    if taints:
        hint = (
            f"Do not tolerate {join_words(taints, 'or')}. Run `taintwise explain` to find out why the nodes are still "
            "tainted."
        )
        return workload.place("tolerations"), hint, ""
    if not blockers:
        return workload.place(), "Increase the size of a pool, or let the pool scale from zero.", ""
    if any(blocker.cause is BlockerCause.DEVICE_TAINT for blocker in blockers):
        hint = (
            "Remove the device taint, or tolerate it in the ResourceClaim's request. A pod's tolerations do not "
            "apply to devices."
        )
        return workload.place("resourceClaims" if workload.template.shape.resource_claims else "containers"), hint, ""
    if any(blocker.cause is BlockerCause.POOL_LIMIT for blocker in blockers):
        return workload.place("containers"), "Lower the pod's requests, or raise spec.limits in the NodePool.", ""
    first = blockers[0]
    if first.filter is Filter.NODE_AFFINITY:
        field = "nodeSelector" if first.subject else "affinity"
    else:
        field = _FIELD_BY_FILTER.get(first.filter, "containers")
    remedy = first.remedy or "change the pod spec to fit an existing node, or add a pool that fits the pod"
    return workload.place(field), sentence(remedy), ""


def _too_few_nodes_diagnostic(
    state: ClusterState, workload: Workload, shortfall: Shortfall, severity: Severity
) -> Diagnostic:
    """Report that taints leave too few nodes for replicas that must be spread or kept apart."""
    taints = join_words(shortfall.taints, "or")
    node_names = describe_nodes_and_pools(state, shortfall.nodes)
    message = f"Only {shortfall.placed} of {plural(workload.replicas, 'replica')} can be scheduled. "
    if (constraint := shortfall.constraint) is not None:
        message += (
            f"The topology spread constraint on {constraint.topology_key} counts {node_names}, but the pods cannot "
            f"run there, because they do not tolerate {taints}."
        )
        place = workload.place("topologySpreadConstraints", constraint.position)
        hint = with_fix_command(
            "Set nodeTaintsPolicy to Honor in the constraint, instead of adding a toleration", workload
        )
    else:
        message += (
            f"The replicas must run apart from each other, and they cannot use {node_names}, because they do not "
            f"tolerate {taints}."
        )
        place = workload.place("affinity" if workload.template.shape.anti_affinity else "tolerations")
        hint = (
            "Add nodes that the pods can use, run fewer replicas, or let replicas run together, for example with "
            "preferred anti-affinity."
        )
    pools = tuple(name for name, members in state.initial.nodes_by_pool.items() if members & shortfall.nodes)
    return Diagnostic(severity, place, message, hint, shortfall.nodes, pools, causes=("too few nodes",))


RULE = Rule(
    name="unschedulable",
    severity="error; warning unless the nodes are complete",
    summary="A workload's pods cannot be scheduled on any node or pool, or taints keep some replicas Pending.",
    on_workload=_check_workload,
    on_reports=_check_events,
    needs_nodes=True,
    for_managed=True,
)
