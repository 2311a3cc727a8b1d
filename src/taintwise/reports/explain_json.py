"""`explain -o json`. Unlike the text, it leaves nothing out."""

from taintwise.analysis.explain.results import Explanation, Group, NodeExplanation, PendingPods, TaintAccount
from taintwise.reports.json_document import json_document


def explain_json(answer: Explanation | NodeExplanation | PendingPods) -> str:
    body: dict[str, object]
    if isinstance(answer, PendingPods):
        body = {"explanations": [_explanation(each) for each in answer.explanations], "starting": answer.starting}
    elif isinstance(answer, NodeExplanation):
        body = {"object": str(answer.object), "pool": answer.pool, "ready": answer.ready, "cordoned": answer.cordoned}
        body["taints"] = [_taint(each) for each in answer.taints]
    else:
        body = _explanation(answer)
    return json_document(body, answer.assumptions)


def _explanation(explanation: Explanation) -> dict[str, object]:
    return {
        "object": str(explanation.object),
        "workload": str(explanation.workload),
        "node": explanation.node or None,
        "schedulable": explanation.schedulable,
        "summary": explanation.summary,
        "cause": explanation.cause,
        "feasibleNodes": explanation.feasible_nodes,
        "feasiblePools": explanation.feasible_pools,
        "schedulerMessage": explanation.scheduler_message or None,
        "groups": [_group(each) for each in explanation.groups],
        "autoscaler": explanation.autoscaler or None,
        "remedies": explanation.remedies,
        "evictions": [
            {"trigger": each.trigger, "after": each.after, "detail": each.detail} for each in explanation.evictions
        ],
        "notes": explanation.notes,
    }


def _group(group: Group) -> dict[str, object]:
    return {
        "pool": group.pool,
        "nodes": group.nodes,
        "blockers": [{"filter": str(each.filter), "detail": each.detail} for each in group.blockers],
        "nearMisses": group.near_misses,
        "unknowns": group.unknowns,
    }


def _taint(account: TaintAccount) -> dict[str, object]:
    return {
        "taint": str(account.taint),
        "class": str(account.kind),
        "meaning": account.meaning,
        "setBy": account.set_by,
        "removedBy": account.removed_by,
        "timeAdded": account.added or None,
        "pendingPods": account.pending_pods,
        "workloads": [str(ref) for ref in account.workloads],
        "stayingPods": account.staying,
        "evictedPods": [{"pod": pod, "after": seconds} for pod, seconds in account.evicted],
    }
