"""What the sections of a Policy have in common."""

from fnmatch import fnmatchcase

from msgspec import Struct

from taintwise.model.selectors import Selector
from taintwise.model.workloads import Role, Workload


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Match(Section, frozen=True, kw_only=True):
    """Selects workloads. Every key that is given must hold; `namespace` and `name` take * as a wildcard."""

    namespace: str = "*"
    name: str = "*"
    kind: str | None = None
    labels: Selector | None = None
    role: Role | None = None

    def selects(self, workload: Workload, role: Role | None = None) -> bool:
        ref = workload.ref
        return (
            fnmatchcase(ref.namespace, self.namespace)
            and fnmatchcase(ref.name, self.name)
            and (self.kind is None or self.kind.lower() == ref.kind.lower())
            and (self.role is None or self.role == role)
            and (self.labels is None or self.labels.matches(workload.labels | workload.template.labels))
        )
