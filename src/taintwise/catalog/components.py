"""Known components: the role of each, and the boot taints that go only once it runs."""

from datetime import date
from functools import cache

from msgspec import Struct

from taintwise.catalog.package_data import read_table
from taintwise.model.workloads import Replacement, Role, Workload

_NAMING_LABELS = ("k8s-app", "app.kubernetes.io/name", "app", "name")


class Component(Struct, frozen=True, forbid_unknown_fields=True):
    names: tuple[str, ...]  # the object's name, or its pods' naming label
    source: str
    daemon: bool | None = None  # None: deployed either way
    role: Role | None = None
    removes: tuple[str, ...] = ()


class _Table(Struct, forbid_unknown_fields=True):
    checked: date
    component: tuple[Component, ...]


@cache
def _by_name() -> dict[str, Component]:
    return {name: component for component in read_table("components", _Table).component for name in component.names}


def known_component(workload: Workload) -> Component | None:
    # A chart's hook Jobs carry the component's labels, but do not do its work.
    if workload.ref.kind in ("Job", "CronJob") or workload.replacement is Replacement.NEVER:
        return None
    by_name, labels = _by_name(), workload.template.labels
    for name in (workload.component or workload.ref.name, *(labels.get(key, "") for key in _NAMING_LABELS)):
        component = by_name.get(name)
        if component and component.daemon in (None, workload.is_agent):
            return component
    return None
