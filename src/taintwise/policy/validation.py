"""Find the mistakes in a Policy that its field types cannot catch, and that are mistakes in any cluster."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import available_timezones

from taintwise.model.errors import did_you_mean
from taintwise.model.origins import FieldPath
from taintwise.model.policy import Policy, PolicyPool
from taintwise.model.policy_nodes import Window
from taintwise.model.taints import NO_SCHEDULE, Taint
from taintwise.scheduling.validation import taint_problems, toleration_problems

Problems = Iterator[tuple[FieldPath, str]]


def policy_problems(policy: Policy) -> Problems:
    """Yield the path and the message of each mistake."""
    for position, gate in enumerate(policy.gates):
        yield from _invalid_taint_fields(gate.taint, ("gates", position, "taint"))
    for position, problem in enumerate(policy.problems):
        yield from _invalid_taint_fields(problem.taint, ("problems", position, "taint"))
    for section, entries in (("gates", policy.gates), ("problems", policy.problems), ("clusters", policy.clusters)):
        names = [entry.name for entry in entries]
        for position, name in enumerate(names):
            if name in names[:position]:
                yield (section, position, "name"), f"two entries are named {name}"
    for position, restriction in enumerate(policy.restrict):
        # A pattern may leave out the effect, to match every effect. Fill in an effect so that the rest can be
        # validated.
        pattern = restriction.taint
        yield from _invalid_taint_fields(
            Taint(pattern.key, pattern.value, pattern.effect or NO_SCHEDULE), ("restrict", position, "taint")
        )
    if policy.evict and policy.evict.taints and policy.evict.profiles:
        yield (
            ("evict",),
            "`taints` cannot be combined with a descheduler policy's profiles, "
            "because those profiles turn the limits off",
        )
    elif policy.evict and not (policy.evict.taints or policy.evict.profiles):
        yield ("evict",), "needs taints, the list of taints whose pods are evicted"
    for position, window in enumerate(policy.limits.windows):
        for key, message in _window_problems(window):
            yield ("limits", "windows", position, key), message
    yield from _inject_problems(policy)
    yield from _pool_problems(policy.cluster.pools, ("cluster", "pools"))
    for position, cluster in enumerate(policy.clusters):
        yield from _pool_problems(cluster.pools, ("clusters", position, "pools"))


def _pool_problems(pools: tuple[PolicyPool, ...], path: FieldPath) -> Problems:
    """Yield a problem for each repeated pool name, and for each taint that a node could not have."""
    names = set()
    for position, pool in enumerate(pools):
        if pool.name in names:
            yield (*path, position, "name"), f"two pools are named {pool.name}"
        names.add(pool.name)
        for index, invalid in taint_problems(pool.taints):
            yield (*path, position, "taints", index, invalid.field), f"{invalid.problem}. {invalid.hint}"


def _window_problems(window: Window) -> Iterator[tuple[str, str]]:
    """Yield the key and the message of each mistake in a maintenance window."""
    from cronsim import CronSim, CronSimError

    try:
        CronSim(window.schedule, datetime.now(UTC))
    except CronSimError as error:
        yield "schedule", f"not a cron schedule such as 0 22 * * 1-5: {str(error).lower()}"
    if window.time_zone not in available_timezones():
        suggestion = did_you_mean(window.time_zone, available_timezones(), count=1)
        yield "timeZone", f"there is no time zone {window.time_zone}{suggestion}"
    if not window.duration:
        yield "duration", "the duration must be more than 0, or the window never opens"


def _invalid_taint_fields(taint: Taint, path: FieldPath) -> Problems:
    """Yield the path and the message for each invalid field of the taint that is written at `path`."""
    for _, invalid in taint_problems([taint]):
        yield (*path, invalid.field), f"{invalid.problem}. {invalid.hint}"


def _inject_problems(policy: Policy) -> Problems:
    """Yield a problem for each injected toleration that the API server would reject."""
    allows_comparisons = policy.cluster.feature_gates.taint_toleration_comparison_operators
    for position, entry in enumerate(policy.inject):
        for index, toleration in enumerate(entry.tolerations):
            for invalid in toleration_problems(toleration, allows_comparisons):
                yield ("inject", position, "tolerations", index, invalid.field), f"{invalid.problem}. {invalid.hint}"
