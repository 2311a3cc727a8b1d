"""The taints that the control plane and autoscalers put on a node in each state."""

from taintwise.model.taints import NO_EXECUTE, NO_SCHEDULE, Taint


def _built_in(name: str, effect: str = NO_SCHEDULE) -> Taint:
    return Taint(f"node.kubernetes.io/{name}", "", effect)


CORDONED = _built_in("unschedulable")
NOT_READY = _built_in("not-ready")
NOT_READY_EVICTS = _built_in("not-ready", NO_EXECUTE)
UNREACHABLE = _built_in("unreachable")
UNREACHABLE_EVICTS = _built_in("unreachable", NO_EXECUTE)
MEMORY_PRESSURE = _built_in("memory-pressure")
DISK_PRESSURE = _built_in("disk-pressure")
PID_PRESSURE = _built_in("pid-pressure")
NETWORK_UNAVAILABLE = _built_in("network-unavailable")
CLOUD_UNINITIALIZED = Taint("node.cloudprovider.kubernetes.io/uninitialized", "true", NO_SCHEDULE)

PRESSURES = (MEMORY_PRESSURE, DISK_PRESSURE, PID_PRESSURE)
BOOTING = (NOT_READY, NETWORK_UNAVAILABLE)
# The NoSchedule taint lands at once. Its NoExecute twin is rate-limited, and may never come.
FAILURES = {"not ready": (NOT_READY, NOT_READY_EVICTS), "unreachable": (UNREACHABLE, UNREACHABLE_EVICTS)}
BEING_REMOVED = {
    "cluster-autoscaler": Taint("ToBeDeletedByClusterAutoscaler", "1700000000", NO_SCHEDULE),
    "Karpenter": Taint("karpenter.sh/disrupted", "", NO_SCHEDULE),
}
