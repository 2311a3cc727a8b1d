"""The reasons why the controller acts or waits. Code compares a reason's `code`, and never its text."""

from enum import Enum

from msgspec import Struct

from taintwise.model.workloads import ObjectRef


class ReasonCode(Enum):
    """The kinds of reason. Each value is a message template, and calling a member fills the template in.

    For example, `ReasonCode.CONDITION("Ready", "False")` is a `Reason` that prints as "condition Ready is False".
    """

    # Gates
    AGENT_MISSING = "the pod of DaemonSet {} is missing"
    AGENT_NOT_READY = "the pod of DaemonSet {} is not Ready"
    AGENT_NOT_RESTARTED = "the pod of DaemonSet {} has not restarted since the node rebooted or registered again"
    CONDITION_DIFFERS = "condition {} is {}, but must be {}"
    NODE_NOT_READY = "the node is not Ready"
    NOT_REPORTED = "condition {} has not been reported since the node rebooted"
    KUBELET_SILENT = "someone else added the gate's taint to the node, and the kubelet has not reported since then"
    MAY_BE_REBOOTING = "the node is not Ready, and may be rebooting"
    NOT_REBOOTED = "the node is Ready again, and has not rebooted"
    STEPPING_DOWN = "the gate is opening, and uses NoSchedule for a moment so that the kubelet does not reject new pods"
    NOT_STABLE = "the node is ready, but must stay ready for {} (stableFor)"
    READY = "everything that the gate waits for is ready"
    NOT_TARGETED = "no DaemonSet of the gate runs on this node"
    REGISTERS = "the node is registering"
    FROZEN = "the gate is frozen (it neither opens nor closes), because DaemonSet {} {}"
    STAYS_OPEN = "the gate stays open, because {}"
    STUCK = "the gate has been closed for more than {}, because {}"
    NOT_WRITTEN = "the taint is not added, because {}"
    AGENT_SHUT_OUT = "DaemonSet {} does not tolerate {} permanently"
    SELF_SHUT_OUT = "taintwise's own pods do not tolerate {} permanently"
    DEADLOCK = "gates {} and {} would deadlock: each gate blocks a DaemonSet that the other gate waits for"
    POOL_REGISTERS = (
        "pool {} still registers nodes with this gate's taint; remove the taint from the pool, or new nodes "
        "stay tainted. A second cleanup may not repeat this warning, even if the pool is unchanged"
    )
    # Problems
    CONDITION = "condition {} is {}"
    NOT_HELD = "condition {} is {}, but must stay so for {} before the rule acts"
    QUARANTINED = "{}; the limits allow no more disruption, so the node is only closed to new pods"
    CLEARING = "the condition has cleared, but must stay clear for {} (clearAfter)"
    CLEARED = "the condition has cleared"
    DRAINING = "the node is being drained, because {}"
    TERMINATING = "the pod is terminating"
    ON_DEAD_NODE = "the pod is terminating on an unreachable node, so no kubelet can confirm that the pod has stopped"
    DRAINED = "the node is drained"
    DRAIN_FAILED = "the drain timed out after {} while waiting for {}"
    # Limits
    PAUSED = "the policy is paused"
    NO_EXECUTE_HELD = "the NoExecute taint is not added yet, because {}"
    TAINT_HELD = "{}, but the taint is not added yet, because {}"
    LIMIT = "maxDisruptedNodes allows {} at a time"
    POOL_LIMIT = "maxDisruptedNodes allows {} of pool {} at a time"
    HOURLY_LIMIT = "maxDisruptedNodesPerHour allows {} per hour"
    OUTSIDE_WINDOW = "no maintenance window is open until {}"
    AWAITS_REPLACEMENT = "the node counts against maxDisruptedNodes until {} has replaced the removed pod"
    OVERRIDDEN = "an override is active: {}"
    OVERRIDE_EXPIRED = "the override has expired: {}"
    OVERRIDE_CLEARED = "the override was cleared: {}"
    CLUSTER_PAUSED = "an override is active for the whole cluster: {}"
    HOLD_ENDED = "the hold override has ended, or no longer needs this taint"
    # Evictions
    UNTOLERATED = "the pod does not tolerate {}"
    STATIC = "the pod is a static pod, which only the kubelet can stop"
    SPARED = "spared ({}), because {}"
    PROTECTED = "{}"  # by a descheduler profile, which has its own words
    CAP = "evict.caps allows {} {}, and that limit is reached"
    MAX_PER_OWNER = "maxPerOwner is {}, and {} is waiting for a Ready pod"
    BACKED_OFF = "evictions of {} are delayed, because the last replacement pod was scheduled on tainted node {}"
    GIVEN_UP = "the pods of {} have come back {} times, so taintwise no longer evicts them from this node"
    SETTLING = (
        "the pod's pool or the destination pool may still be getting taints, so the eviction waits {} (settleFor)"
    )
    REFUSED = "the eviction did not succeed ({}): {}"  # the outcome, and the API server's words
    SERVER_ERROR = "the eviction failed: {}"  # the API server's words
    BLOCKED = "the eviction is blocked: {}"  # by a PodDisruptionBudget
    ALREADY_GONE = "the pod was already deleted"
    NOWHERE_TO_GO = "the replacement pod would have nowhere to go: {}"
    FIT_UNKNOWN = "it is not known whether the replacement pod can be scheduled: {}"
    OWNER = "{0}"  # what the pod's owner would do, in the words of `state.after_eviction`
    SPARED_FOR_OWNER = "the pod is not evicted: {}"
    SIBLING_STARTING = "the eviction waits until pod {}, or the replacement of that pod, is Ready"
    # Keeping a replica available
    REPLACED_FIRST = "the replacement pod is started first, because {}"
    DETACHED = "the pod keeps running until its replacement is Ready"
    ONE_COPY = "the replacement pod cannot be started first, because {}"
    STAYS_AFTER_ALL = "the pod no longer needs to be evicted"
    NOT_REPLACED = "{} still has no Ready replacement pod after {}"
    NOT_EVICTED_IN_TIME = "the pod was not evicted in time, and must not stay outside its ReplicaSet"
    OUT_OF_REPLICA_SET = "detached from its ReplicaSet, so a rollout does not replace the pod"
    ABANDONED = "the drain or controller that took the pod out of its ReplicaSet has stopped working on the pod"
    # Several actors
    LOST_RACE = "another drain or the controller was about to evict at the same moment, so this eviction waits"
    TAKEN_OVER = "another taintwise drain has taken over the node"
    UNDONE_MEANWHILE = "someone has run taintwise drain --undo on the node, or has uncordoned the node"
    NODE_DELETED = "the node was deleted, and Kubernetes has not removed the pod yet"
    REGISTERED_AGAIN = "the node was deleted and has registered again, and still runs {}"
    # Requested drains
    DRAIN_ASKED = "the node is being drained"
    DRAIN_RUNS = "{} is running taintwise drain, and that command's output shows what the drain waits for"
    DRAIN_CORDON = "{} has cordoned the node with taintwise drain"
    DRAIN_ENDED = "the drain has stopped"
    DRAIN_UNDONE = "the drain was undone"
    UPGRADED = "the node is upgraded"
    SLOTS_HELD = "{}, and that limit is used up by {}"
    JOB_RUNS = "Job {} is still running (--wait-for-jobs)"
    DELETED_LONG_AGO = "the pod's deletionTimestamp is more than {} old (--skip-wait-for-delete-timeout)"
    EVICTION_RETRIED = "the drain will try again, because {}"
    EVICTION_DENIED = "the drain leaves the pod on the node, because {}"
    ONLY_DENIED_LEFT = "the node cannot be drained, because the API server refuses to evict {}"
    REPLACEMENT_TIMED_OUT = "--timeout of {} has passed, and the replacement pod of {} is not Ready"
    ANOTHERS_CORDON = "the node stays cordoned, because someone else or a policy rule has cordoned the node"
    UNCORDONED = "someone has uncordoned the node"
    CLUSTER_CHANGED = "the cluster has changed since the rehearsal ({}): {}"
    WAVE = "--max-unavailable allows {} at a time"
    AWAITED = "waiting for a replacement pod of {} to {}"
    ONE_AT_A_TIME = "the pods of {} are evicted one at a time"
    ROOM_IS_SHORT = "the other nodes have little room, so the eviction waits until earlier replacements are scheduled"
    NEVER_ENDS = "the pod stays Terminating, because the node's kubelet has stopped reporting"
    DAEMON = "the pod belongs to a DaemonSet, so the drain does not evict the pod"
    EMPTY_DIR = "the pod has an emptyDir volume, whose data would be lost"
    TOLERATES_CORDON = "the replacement pod may be scheduled on a node that is being drained"
    ARRIVED = "the pod was scheduled on the node after the drain began"
    LAST_READY = "the workload has {}, but this is the last Ready pod"
    # The rest
    PENDING_WITHOUT = "the pod is Pending without {}"
    CREATED_WITHOUT = "the pod is created without {}"
    TAINT_CHANGED = "the rule's taint is now {}"
    ORPHANED = "the rule was removed from the policy, or no longer applies to the node"
    CLEANUP = "cleanup"
    LATER_RECORD = (
        "a newer taintwise version wrote the node's taintwise.dev/state annotation, so the node is left alone"
    )
    OTHER_INSTALLATION = (
        "installation {0} manages the node; if that installation was removed, run with --take-over-from {0}"
    )
    OTHER_WRITER = (
        "another process keeps rewriting the node's taintwise.dev/state annotation, so the node is left "
        "alone for ten minutes"
    )

    def __call__(self, *subjects: object) -> "Reason":
        """Return a `Reason` with this code. `subjects` fill the placeholders of the message, in order."""
        return Reason(self, subjects)


class Reason(Struct, frozen=True):
    """A reason code with the values for its message. A value can be another reason."""

    code: ReasonCode
    subjects: tuple[object, ...] = ()

    def __str__(self) -> str:
        # In a sentence, "Deployment shop/web" reads better than "Deployment/shop/web".
        words = [subject.title if isinstance(subject, ObjectRef) else subject for subject in self.subjects]
        return self.code.value.format(*words)
