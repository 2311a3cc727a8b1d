"""Pods by key, by node and by top-level owner, and our own."""

from collections.abc import Collection, Hashable, Iterable

from taintwise.model.shapes import PodTemplate
from taintwise.model.workloads import OWN_LABEL, ObjectRef, Pod, Workload


def is_own(template: PodTemplate) -> bool:
    """Whether it is a pod of taintwise itself."""
    return template.labels.get(OWN_LABEL[0]) == OWN_LABEL[1]


class PodIndex:
    def __init__(self, workloads: Iterable[Workload] = ()) -> None:
        self.by_key: dict[str, Pod] = {}
        self.owners: dict[str, ObjectRef] = {}
        self.own: dict[str, Pod] = {}
        self._groups: dict[Hashable, dict[str, Pod]] = {}  # by a node's name, and by an owner
        for workload in workloads:
            for pod in workload.pods:
                self.put(pod.key, pod, workload.ref)

    def on(self, node: str) -> Collection[Pod]:
        """With no name, the pods that have no node."""
        return self._groups.get(node, {}).values()

    def of(self, owner: ObjectRef) -> Collection[Pod]:
        return self._groups.get(owner, {}).values()

    @property
    def group_count(self) -> int:
        """Of nodes and owners that have pods."""
        return len(self._groups)

    def put(self, key: str, pod: Pod | None, owner: ObjectRef | None) -> None:
        if (old := self.by_key.pop(key, None)) is not None:
            self.own.pop(key, None)
            for group in (old.node, self.owners.pop(key)):
                del self._groups[group][key]
                if not self._groups[group]:
                    del self._groups[group]
        if pod and owner:
            self.by_key[key], self.owners[key] = pod, owner
            self._groups.setdefault(pod.node, {})[key] = self._groups.setdefault(owner, {})[key] = pod
            if is_own(pod.template):
                self.own[key] = pod
