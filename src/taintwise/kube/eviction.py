"""Asks for a pod's eviction, and says what the reply means. When to try again is the caller's decision."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from taintwise.kube.client import Client, encode
from taintwise.kube.errors import ApiError
from taintwise.kube.resources import PODS
from taintwise.kube.transport import Request


class Outcome(StrEnum):
    EVICTED = "evicted"  # Also for a pod that was already terminating.
    GONE = "gone"
    REPLACED = "replaced"  # Another pod has the name now, and was left alone.
    BLOCKED = "blocked"  # A disruption budget, or a webhook that acts as one, says not now.
    BUDGET_NOT_READY = "budget-not-ready"  # The budget's status is not computed yet.
    SEVERAL_BUDGETS = "several-budgets"  # It can never be evicted until someone removes one.
    THROTTLED = "throttled"  # The API server is busy.
    REFUSED = "refused"  # By RBAC or admission, or because the namespace is being deleted.
    FAILED = "failed"  # Any other reply. It may have worked all the same.


class Eviction(NamedTuple):
    outcome: Outcome
    message: str = ""
    retry_after: float | None = None


async def evict(
    client: Client,
    namespace: str,
    name: str,
    uid: str,
    *,
    grace_period: int | None = None,
    is_wanted: Callable[[], bool] | None = None,
) -> Eviction:
    """Evict the pod only if it still has this UID. With no reply at all, raise `ClusterError`: it may have worked."""
    if not uid:
        raise ValueError("an eviction needs the pod's UID")
    grace = {} if grace_period is None else {"gracePeriodSeconds": grace_period}
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": uid}, **grace},
    }
    path = PODS.path(namespace, name, "eviction")
    try:
        await client.send_once(Request("POST", path, body=encode(body)), is_wanted)
    except ApiError as error:
        return Eviction(outcome_of(error), _budget_cause(error) or error.message or str(error), error.retry_after)
    return Eviction(Outcome.EVICTED)


def outcome_of(error: ApiError) -> Outcome:
    match error.status:
        case 404:
            return Outcome.GONE
        case 409 if "UID in" in error.message:
            return Outcome.REPLACED
        case 429 if error.retry_after is None:
            return Outcome.BLOCKED
        case 429:
            return Outcome.BUDGET_NOT_READY if "disruption budget" in error.message else Outcome.THROTTLED
        case 500 if "more than one PodDisruptionBudget" in error.message:
            return Outcome.SEVERAL_BUDGETS
        case 400 | 401 | 403 | 422:
            return Outcome.REFUSED
    return Outcome.FAILED


def _budget_cause(error: ApiError) -> str:
    return next((cause.message for cause in error.causes if cause.reason == "DisruptionBudget"), "")
