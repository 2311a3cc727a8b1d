"""Read a Job's retry settings, and work out what its `podFailurePolicy` does with an evicted pod."""

from taintwise.decode.objects import wire
from taintwise.model.jobs import FailureAction, JobRetries

_DEFAULT_BACKOFF_LIMIT = 6
# An evicted container usually ends by SIGTERM (143), or by SIGKILL (137) when its grace period is over.
_EVICTION_EXIT_CODES = (143, 137)
# The conditions, each with its status, that a running pod has once an eviction has ended it.
_EVICTED_POD_CONDITIONS = {
    "DisruptionTarget": "True",
    "PodScheduled": "True",
    "Initialized": "True",
    "Ready": "False",
    "ContainersReady": "False",
}


def read_retries(owner: wire.Owner, spec: wire.OwnerSpec) -> JobRetries:
    """Return the retries of a Job or a CronJob. For a CronJob, `spec` is the spec of its `jobTemplate`."""
    status = owner.status
    backoff_limit = spec.backoff_limit
    if backoff_limit is None and spec.backoff_limit_per_index is None:
        # The API server gives every Job both a UID and a backoffLimit, but leaves a CronJob's template as it is. So a
        # Job with only the UID has lost its retry settings, as in a snapshot that an earlier taintwise wrote.
        if owner.metadata.uid and owner.spec.job_template is None:
            return JobRetries(is_known=False)
        backoff_limit = _DEFAULT_BACKOFF_LIMIT
    recorded_uids = frozenset(status.uncounted_terminated_pods.failed if status.uncounted_terminated_pods else ())
    rules = spec.pod_failure_policy.rules if spec.pod_failure_policy else ()
    # Which exit code the container will have is not known, so take the worse of the two results.
    actions = [_first_matching_action(rules, exit_code) for exit_code in _EVICTION_EXIT_CODES]
    return JobRetries(
        on_eviction=max(actions, key=list(FailureAction).index),
        backoff_limit=backoff_limit,
        backoff_limit_per_index=spec.backoff_limit_per_index,
        failures=status.failed + len(recorded_uids),
        recorded_uids=recorded_uids,
        is_winding_down=spec.completions is None and status.succeeded > 0,
    )


def _first_matching_action(rules: tuple[wire.PodFailureRule, ...], exit_code: int) -> FailureAction:
    """Return the action of the first rule that matches an evicted pod. With no match, the failure is counted."""
    for rule in rules:
        # The Job controller skips a rule whose action it does not know.
        if rule.action in list(FailureAction) and _matches_evicted_pod(rule, exit_code):
            return FailureAction(rule.action)
    return FailureAction.COUNT


def _matches_evicted_pod(rule: wire.PodFailureRule, exit_code: int) -> bool:
    """Return whether a `podFailurePolicy` rule matches an evicted pod whose container ends with this exit code."""
    if rule.on_exit_codes:
        is_listed = exit_code in rule.on_exit_codes.values
        return is_listed if rule.on_exit_codes.operator == "In" else not is_listed
    for pattern in rule.on_pod_conditions:
        if _EVICTED_POD_CONDITIONS.get(pattern.type) == (pattern.status or "True"):
            return True
    return False
