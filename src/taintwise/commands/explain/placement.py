"""Works out where one candidate pod can run. If it can run nowhere, says why and what to change.

The *candidate* is the pod as the scheduler would see it. A *precheck* is a test that comes before any node is looked
at, such as for a scheduling gate. A *group* is a set of nodes that give the pod the same answer.
"""

from itertools import chain

from msgspec.structs import replace

from taintwise.commands.explain.candidates import Candidate, assess, pin_to_node, selected_nodes, without_pods
from taintwise.commands.explain.groups import groups_of, is_selected
from taintwise.commands.explain.health import condition_notes
from taintwise.commands.explain.prechecks import failed_prechecks, input_lists_all
from taintwise.commands.explain.preemption import find_preemptions, preemption_options, with_preemption
from taintwise.commands.explain.remedies import Remedies
from taintwise.commands.explain.result import Explanation, Group
from taintwise.commands.explain.scale_up import autoscaler_outlook, scale_up_options
from taintwise.model.text import join_words, named, plural, sentence
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.filter_result import FilterResult
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.node_usage import POD_SLOTS
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState


def explain_placement(state: ClusterState, candidate: Candidate) -> Explanation:
    """Explain where the candidate can run.

    If a precheck fails, that failure is the main cause, and the node groups show what happens after it is fixed.
    """
    with without_pods(state, candidate.own_pods):
        explanation = _explain_nodes_and_pools(state, candidate)
    if not (failures := failed_prechecks(state, candidate)):
        return explanation
    if not any(failure.is_certain for failure in failures):
        return replace(
            explanation,
            schedulable=None,
            summary=sentence(f"it is not known whether the pod can run: {failures[0].cause}"),
            cause=failures[0].cause,
            feasible_nodes=(),
            feasible_pools=(),
            preemptions=(),
            scheduler_message="",
            autoscaler="",
            remedies=tuple(failure.remedy for failure in failures),
            notes=(f"Apart from that: {explanation.summary}",),
        )
    return replace(
        explanation,
        schedulable=False,
        summary=sentence("; also, ".join(failure.cause for failure in failures)),
        cause=failures[0].cause,
        feasible_nodes=(),
        feasible_pools=(),
        preemptions=(),
        scheduler_message=failures[0].scheduler_message,
        autoscaler="",
        remedies=(*dict.fromkeys(failure.remedy for failure in failures), *explanation.remedies),
        notes=("The list of nodes below shows what happens after that is fixed.",) if explanation.groups else (),
    )


def _explain_nodes_and_pools(state: ClusterState, candidate: Candidate) -> Explanation:
    """Test the candidate on the existing nodes, on new nodes of the declared pools, and with preemption."""
    ref = candidate.workload.ref
    if not state.has_nodes and not input_lists_all(state, candidate, "nodes"):
        summary = "The input has no nodes or pools. Add their files with -f, or the live cluster with --cluster."
        return Explanation(object=ref, workload=ref, schedulable=None, summary=summary, cause="no nodes are known")
    filter_result = assess(state, candidate)
    new_nodes = scale_up_options(state, candidate)
    checked_nodes = selected_nodes(state, candidate) if candidate.is_daemon_set else state.initial.index.all
    if candidate.is_daemon_set:
        new_nodes = [option for option in new_nodes if option.scale_up.fit.is_selected]
    groups = groups_of(state, filter_result, checked_nodes, new_nodes)
    accepting = [group for group in groups if not group.blockers and not group.unknowns]
    may_fit = any(not group.blockers for group in groups)
    schedulable: bool | None = False
    if accepting:
        schedulable = True
    elif may_fit:
        schedulable = None
    explanation = Explanation(
        object=ref,
        workload=ref,
        schedulable=schedulable,
        summary=_summary(state, groups, accepting),
        cause=_cause(groups),
        feasible_nodes=tuple(
            state.initial.index.names(filter_result.feasible & checked_nodes & ~filter_result.undecided)
        ),
        feasible_pools=tuple(sorted({group.pool for group in accepting})),
        groups=tuple(groups),
    )
    if candidate.is_daemon_set:
        return _explain_daemon_set(state, candidate, filter_result, checked_nodes, explanation)
    if filter_result.feasible:
        return explanation

    # No existing node accepts the pod.
    scheduler_message = filter_result.scheduler_message() if _has_scheduler_message(state, candidate) else ""
    autoscaler = ""
    if state.initial.nodes or not may_fit:
        autoscaler = autoscaler_outlook(state, candidate, new_nodes, _suitable_nodes(state, candidate))
    remedies = [] if accepting else Remedies(state, candidate).for_groups(groups)
    if not remedies and not groups:
        remedies = ["Add a node, or set a pool's size above 0."]
    explanation = replace(
        explanation,
        scheduler_message=scheduler_message,
        autoscaler=autoscaler,
        remedies=tuple(remedies),
        notes=tuple(condition_notes(state, [group for group in groups if is_selected(group)])),
    )
    return with_preemption(state, candidate, filter_result, explanation)


def _has_scheduler_message(state: ClusterState, candidate: Candidate) -> bool:
    """Return whether the default scheduler would report on the pod, and the input shows what it would say."""
    if candidate.template.shape.node_name:
        return False  # a pod that names its node skips the scheduler
    if state.cluster.pools and not state.initial.nodes:
        return False  # pools do not say how many nodes the scheduler would count
    # Fargate has its own scheduler.
    return not any(pool.pod_selectors and pool.selects_pod(candidate.template) for pool in state.pools)


def _suitable_nodes(state: ClusterState, candidate: Candidate) -> NodeSet:
    """Return the nodes whose labels and permanent taints allow the candidate, whether or not the nodes are full.

    Nodes that run no DaemonSets, such as Fargate nodes, are left out.
    """
    suitable = 0
    for node_group, nodes in state.selected_groups(candidate.template):
        if node_group.runs_daemons and not untolerated(candidate.template.shape.tolerations, node_group.dedicated):
            suitable |= nodes
    return suitable


def _summary(state: ClusterState, groups: list[Group], accepting: list[Group]) -> str:
    """Return the one-sentence answer. `accepting` has the groups that certainly accept the pod."""
    if count := sum(len(group.nodes) for group in accepting):
        return f"The pod fits on {count:,} of {plural(len(state.initial.nodes), 'node')}."
    if accepting:
        pools = named("pool", [group.pool for group in accepting])
        if state.initial.nodes:
            return f"The pod fits on no existing node, but would fit on a new node of {pools}."
        return f"The pod fits {pools}."
    if groups and not groups[0].blockers:
        return f"It is not known whether the pod fits pool {groups[0].pool}: {groups[0].unknowns[0]}."
    return f"The pod fits no node or pool{'' if state.cluster.is_complete else ' in the input'}."


def _cause(groups: list[Group]) -> str:
    """Return the main reason why the pod waits. `explain --pending` groups pods by this text."""
    if not groups:
        return "there are no nodes"
    closest = groups[0]
    if not closest.blockers:
        if not closest.nodes:
            return "the pod waits for a new node"
        return closest.unknowns[0] if closest.unknowns else "the pod fits on a node now"
    # Prefer the blockers of existing nodes to those of a pool's new node, unless those nodes are for other pods.
    purpose = (is_selected(closest), closest.is_for_other_pods)
    for group in groups:
        if group.nodes and group.blockers and (is_selected(group), group.is_for_other_pods) == purpose:
            closest = group
            break
    clauses = []
    for blocker in closest.blockers:
        if blocker.filter is Filter.RESOURCES and blocker.subject in closest.unadvertised:
            clauses.append(f"the nodes advertise no {blocker.subject}")
        elif blocker.filter is Filter.RESOURCES and blocker.subject:
            # Leave out the amount, so that pods of different sizes have the same cause.
            shortage = "room for more pods" if blocker.subject == POD_SLOTS else f"free {blocker.subject}"
            clauses.append(f"not enough {shortage}")
        else:
            clauses.append(blocker.clause)
    return "; ".join(clauses)


def _explain_daemon_set(
    state: ClusterState, candidate: Candidate, filter_result: FilterResult, selected: NodeSet, explanation: Explanation
) -> Explanation:
    """Adapt the explanation to a DaemonSet, which needs a pod on every node that it selects.

    The DaemonSet controller creates no pod for a node whose taints the pod does not tolerate, which leaves a gap. The
    controller ignores capacity, so on a full node the pod is created, and then preempts other pods or stays Pending.
    """
    index, groups = state.initial.index, explanation.groups
    other_filters = [node_filter for node_filter in Filter if node_filter is not Filter.TAINTS]
    tolerated = selected & filter_result.feasible_ignoring(*other_filters)
    running = index.named(*(pod.node for pod in candidate.own_pods if pod.occupies_node))
    pending = tolerated & ~filter_result.feasible & ~running
    gaps = selected & ~tolerated
    options = find_preemptions(state, candidate, filter_result, pending, most=None)
    pending &= ~index.named(*(option.node for option in options))
    parts = []
    if selected:
        count = len(explanation.feasible_nodes)
        parts.append(
            f"The DaemonSet can run on {count:,} of the {plural(selected.bit_count(), 'node')} that it selects"
        )
    if pools := [group for group in groups if not group.nodes]:
        fitting = sum(not group.blockers and not group.unknowns for group in pools)
        parts.append(f"The DaemonSet fits {fitting:,} of the {plural(len(pools), 'declared pool')} that it selects")
    if gaps:
        parts.append(f"Taints block a new pod on {named('node', index.names(gaps))}")
    if options:
        victims = join_words(sorted(chain.from_iterable(option.victims for option in preemption_options(options))))
        parts.append(
            f"On {named('node', sorted(option.node for option in options))} its pod is scheduled by preempting "
            f"{victims}"
        )
    if pending:
        parts.append(f"Its pod stays Pending on {named('node', index.names(pending))}")
    message = ""
    if pending and not candidate.template.shape.node_name:
        message = state.scheduler_with_pods.assess(
            pin_to_node(candidate.template, index.first(pending).name)
        ).scheduler_message()
    preempted = {option.node for option in options}
    unsolved = [group for group in groups if not (group.nodes and preempted.issuperset(group.nodes))]
    remedies = Remedies(state, candidate).for_groups(unsolved)
    running_but_rejected = index.names(running & selected & ~filter_result.feasible)
    notes = []
    if running_but_rejected:
        notes.append(
            f"The DaemonSet still runs on {named('node', running_but_rejected)}, but a deleted pod would not be "
            "recreated there."
        )
    return replace(
        explanation,
        schedulable=False if pending else bool(options) or explanation.schedulable,
        preemptions=preemption_options(options),
        summary=" ".join(map(sentence, parts)) or "The DaemonSet selects no node or pool.",
        scheduler_message=message,
        remedies=tuple(remedies if groups else ["Change the nodeSelector or node affinity, or label nodes to match."]),
        notes=tuple(notes),
    )
