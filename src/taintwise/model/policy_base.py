"""The base class of the Policy's sections, and `Match`, with which several sections select workloads."""

from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct

from taintwise.model.selectors import Selector
from taintwise.model.workloads import Role, Workload


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Base class that sets the file format: camelCase keys, and an error for any unknown key."""


class Match(Section, frozen=True, kw_only=True):
    """Selects the workloads that match every given key. `namespace` and `name` accept * as a wildcard."""

    namespace: Annotated[str, Meta(description="The namespace of the workload. `*` is a wildcard.")] = "*"
    name: Annotated[
        str, Meta(description="The name of the workload, which is the pods' top-level owner. `*` is a wildcard.")
    ] = "*"
    kind: Annotated[
        str | None, Meta(description="The kind of the workload, such as `Deployment`, in any letter case.")
    ] = None
    labels: Annotated[
        Selector | None,
        Meta(description="A label selector. It is matched against the labels of the workload and of its pods."),
    ] = None
    role: Annotated[Role | None, Meta(description="The role of the workload.")] = None

    def selects(self, workload: Workload, role: Role | None = None) -> bool:
        """Return whether the workload matches. `role` is the workload's role, which the caller has decided."""
        ref = workload.ref
        return (
            fnmatchcase(ref.namespace, self.namespace)
            and fnmatchcase(ref.name, self.name)
            and (self.kind is None or self.kind.lower() == ref.kind.lower())
            and (self.role is None or self.role == role)
            and (self.labels is None or self.labels.matches(workload.labels | workload.template.labels))
        )
