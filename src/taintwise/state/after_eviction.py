"""What a pod's owner does after the pod is evicted.

`simulate`, the rehearsal, `drain`, the controller and `explain` all ask `after_eviction`, so they cannot disagree. The
facts about each kind of owner are in `catalog/data/owners.toml`. This module adds what depends on the cluster's state:
how many retries a Job has left, and whether an ordered StatefulSet is waiting for an earlier pod.
"""

from collections.abc import Collection, Iterable
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.owners import OwnerBehaviour, known_owner, pinned_pod
from taintwise.model.frozen import FrozenMap
from taintwise.model.jobs import INDEX_FAILURES_ANNOTATION, FailureAction, JobRetries
from taintwise.model.text import plural
from taintwise.model.workloads import ObjectRef, Pod, Workload
from taintwise.scheduling.budgets import is_healthy
from taintwise.state.store import ObjectStore

STARTS_WITHIN = 600  # seconds; by default, an older pod that is not Ready counts as broken and not as starting


class Sequel(Enum):
    """What follows the eviction of a pod."""

    REPLACED = auto()  # the owner creates another pod, which may run on any node
    ASSUMED_REPLACED = auto()  # the owner's kind is not in the table
    BELONGS_TO_NODE = auto()  # another pod is created only on the same node
    NOT_REPLACED = auto()  # the pod has no owner, or its owner runs a pod only once
    FAILS_JOB = auto()
    MAY_FAIL_JOB = auto()  # the pod's Job, or its retry settings, could not be read


class AfterEviction(Struct, frozen=True):
    """What follows the eviction of one pod. `reason` is a clause about the pod, such as "the pod has no owner"."""

    sequel: Sequel
    reason: str = ""

    @property
    def is_lost(self) -> bool:
        """Whether it is certain that nothing continues the pod's work."""
        return self.sequel in (Sequel.NOT_REPLACED, Sequel.FAILS_JOB)

    @property
    def endangers_job(self) -> bool:
        """Whether the eviction fails a Job, or may fail a Job."""
        return self.sequel in (Sequel.FAILS_JOB, Sequel.MAY_FAIL_JOB)


_REPLACED = AfterEviction(Sequel.REPLACED)


def after_eviction(state: ObjectStore, pod: Pod, job_failures: int | None = None) -> AfterEviction:
    """Return what the pod's owner does if the pod is evicted now.

    For a Job's pod, `job_failures` is the number of failed pods that the Job has before this eviction. The default is
    the number that the state shows. Pass a higher number if other evictions are on their way.
    """
    owner = pod.owner
    if reason := why_it_belongs_to_node(pod):
        return AfterEviction(Sequel.BELONGS_TO_NODE, reason)
    if owner is None:
        return AfterEviction(Sequel.NOT_REPLACED, "the pod has no owner to recreate it")
    entry = known_owner(owner)
    if entry is None:
        reason = f"taintwise does not know what a {owner.kind} does after an eviction"
        return AfterEviction(Sequel.ASSUMED_REPLACED, reason)
    if entry.behaviour is OwnerBehaviour.RUNS_ONCE:
        return AfterEviction(Sequel.NOT_REPLACED, entry.consequence)
    if entry.behaviour is OwnerBehaviour.RETRIES:
        return _after_job_eviction(state, pod, owner, job_failures)
    return _REPLACED


def why_it_belongs_to_node(pod: Pod) -> str:
    """Return why the pod can only run on its own node, as a clause, or "" if the pod is not tied to its node."""
    if pod.is_static:
        return "the pod is a static pod"
    if pod.owner is None:
        return ""
    if pod.owner.kind.endswith("DaemonSet"):
        return "the pod belongs to a DaemonSet"
    entry = known_owner(pod.owner)
    if entry and entry.behaviour is OwnerBehaviour.BELONGS_TO_NODE:
        return f"the pod belongs to its node, where {entry.operator} starts the pod again"
    if pinned := pinned_pod(pod.template):
        return f"the pod belongs to its node, where {pinned.operator} starts the pod again"
    return ""


def job_failures_of(state: ObjectStore, pod: Pod, leaving: Collection[str] = ()) -> int:
    """Return how many failures the pod's Job has, or will have once its other ending pods are counted.

    `leaving` has the keys of pods that are being evicted, although the state may not show that yet.
    """
    retries = _retries_of(state, pod)
    if retries is None or pod.owner is None:
        return 0
    failures = retries.failures
    if retries.on_eviction is not FailureAction.COUNT or retries.backoff_limit is None:
        return failures  # the number decides nothing, and a Job may have thousands of pods to go through
    for other in state.pods.of(state.pods.owners.get(pod.key, pod.owner)):
        if other.owner != pod.owner or other.key == pod.key or other.uid in retries.recorded_uids:
            continue
        is_ending = other.phase == "Failed" or (other.terminating and other.phase != "Succeeded")
        is_uncounted = other.has_job_finalizer if is_ending else other.key in leaving
        failures += is_uncounted
    return failures


def with_one_more_failure(workload: Workload, pod: Pod) -> Workload:
    """Return the Job or CronJob as it is after the Job controller has counted this pod's eviction.

    The workload is returned unchanged if the Job is not known, or if its podFailurePolicy ignores evictions.
    """
    retries = workload.jobs.get(pod.owner.name) if pod.owner else None
    if pod.owner is None or retries is None or retries.on_eviction is FailureAction.IGNORE:
        return workload
    counted = replace(retries, failures=retries.failures + 1)
    return replace(workload, jobs=FrozenMap(workload.jobs | {pod.owner.name: counted}))


def _retries_of(state: ObjectStore, pod: Pod) -> JobRetries | None:
    """Return the retries of the pod's Job, or None if the pod has no Job or the Job was not read."""
    if pod.owner is None or pod.owner.group != "batch":
        return None
    # A Job that a CronJob created is a workload of its own in the controller, but part of the CronJob in a dump.
    for ref in (pod.owner, state.pods.owners.get(pod.key)):
        workload = state.workloads.get(ref) if ref else None
        if workload and pod.owner.name in workload.jobs:
            return workload.jobs[pod.owner.name]
    return None


def _after_job_eviction(state: ObjectStore, pod: Pod, job: ObjectRef, failures: int | None) -> AfterEviction:
    """Return what follows the eviction of a Job's pod. The checks are in the same order as in the Job controller.

    `failures` is the Job's number of failed pods before this eviction. If it is None, the state gives the number.
    """
    retries = _retries_of(state, pod)
    if retries is None:
        reason = f"Job {job.name} could not be read, so it is not known whether the eviction fails the Job"
        return AfterEviction(Sequel.MAY_FAIL_JOB, reason)
    if not retries.is_known:
        reason = (
            f"the input lacks the backoffLimit of Job {job.name}, so it is not known whether the eviction fails "
            "the Job (take a new snapshot or dump)"
        )
        return AfterEviction(Sequel.MAY_FAIL_JOB, reason)

    def fails_because(cause: str) -> AfterEviction:
        return AfterEviction(Sequel.FAILS_JOB, f"Job {job.name} fails, because {cause}")

    if retries.on_eviction in (FailureAction.FAIL_JOB, FailureAction.FAIL_INDEX):
        return fails_because(f"the Job's podFailurePolicy has the action {retries.on_eviction} for an evicted pod")
    if retries.on_eviction is FailureAction.COUNT:
        if failures is None:
            failures = job_failures_of(state, pod)
        if retries.backoff_limit is not None and failures >= retries.backoff_limit:
            return fails_because(_limit_is_reached("backoffLimit", retries.backoff_limit, failures))
        # One failed index lets the other indexes finish, but then the Job is marked as failed.
        written = pod.annotations.get(INDEX_FAILURES_ANNOTATION, "")
        index_failures = int(written) if written.isdecimal() else 0
        per_index = retries.backoff_limit_per_index
        if per_index is not None and index_failures >= per_index:
            return fails_because(_limit_is_reached("backoffLimitPerIndex", per_index, index_failures))
    if retries.is_winding_down:
        reason = f"Job {job.name} creates no more pods, because a pod has succeeded and spec.completions is not set"
        return AfterEviction(Sequel.NOT_REPLACED, reason)
    return _REPLACED


def _limit_is_reached(field: str, limit: int, failures: int) -> str:
    """Return the clause that says that an eviction exceeds a Job's retry limit, such as `backoffLimit`."""
    so_far = f" with {plural(failures, 'failure')} so far" if failures else ""
    return f"an eviction counts as a failure, and {field} is {limit}{so_far}"


def unready_predecessor(state: ObjectStore, pod: Pod, unready: Iterable[Pod] | None = None) -> Pod | None:
    """Return the pod that has to be Ready before this pod's StatefulSet creates this pod again, or None.

    With `podManagementPolicy: OrderedReady`, which is the default, db-2 is created only while db-0 and db-1 are Ready.
    `unready` has the StatefulSet's pods that are not Ready, if the caller knows them better than the state.
    """
    workload = state.workloads.get(pod.owner) if pod.owner else None
    own_ordinal = _ordinal(pod)
    if workload is None or not workload.is_ordered or own_ordinal is None:
        return None
    if unready is None:
        unready = [other for other in state.pods.of(workload.ref) if not is_healthy(other)]
    earlier = {}
    for other in unready:
        ordinal = _ordinal(other)
        if ordinal is not None and ordinal < own_ordinal:
            earlier[ordinal] = other
    return earlier[min(earlier)] if earlier else None


def waits_for_predecessor(predecessor: Pod) -> str:
    """Return the clause that says why a StatefulSet does not replace a pod."""
    return (
        f"the StatefulSet creates no replacement while {predecessor.name} is not Ready, "
        "because its podManagementPolicy is OrderedReady"
    )


def _ordinal(pod: Pod) -> int | None:
    """Return the number at the end of a StatefulSet pod's name, such as 2 for `db-2`, or None."""
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else None


def is_starting(pod: Pod, now: float, within: float = STARTS_WITHIN) -> bool:
    """Decide whether the pod is not Ready only because it is new: it has a node, is young, and has not crashed.

    The pod is young for `within` seconds after its start. `now` is in seconds since the epoch.
    """
    if is_healthy(pod) or pod.terminating or pod.is_finished or not pod.node or pod.has_restarted:
        return False
    began = pod.started or pod.created
    if began is None:
        return pod.phase == "Pending"
    return now < began + within
