"""The part of a Job that decides whether the Job survives the eviction of a pod."""

from enum import StrEnum

from msgspec import Struct

# The Job controller removes this finalizer from a pod after it has recorded the pod's end in the Job's status.
JOB_TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
# On a pod of a Job with `backoffLimitPerIndex`: how often the pod's index had failed before this pod was created.
INDEX_FAILURES_ANNOTATION = "batch.kubernetes.io/job-index-failure-count"


class FailureAction(StrEnum):
    """The actions of a `podFailurePolicy` rule, from the mildest to the worst."""

    IGNORE = "Ignore"
    COUNT = "Count"
    FAIL_INDEX = "FailIndex"
    FAIL_JOB = "FailJob"


class JobRetries(Struct, frozen=True, kw_only=True):
    """How many failed pods one Job accepts, and how many it has had."""

    is_known: bool = True  # False if the input has lost the Job's retry settings; the other fields then mean nothing
    on_eviction: FailureAction = FailureAction.COUNT  # what the `podFailurePolicy` does with an evicted pod
    backoff_limit: int | None = None  # None if only `backoff_limit_per_index` limits the failures
    backoff_limit_per_index: int | None = None
    failures: int = 0  # the failed pods that the Job's status shows, including `recorded_uids`
    recorded_uids: frozenset[str] = frozenset()  # failed pods that are in the status, but may still have the finalizer
    is_winding_down: bool = False  # a Job without `completions` creates no more pods after its first success
