"""`ClusterDefinition`, which is what every pool reader returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from taintwise.decode.pools.builder import PoolBuilder, on_demand_pool
from taintwise.decode.pools.fields import Field
from taintwise.decode.pools.nearest import PathIndex
from taintwise.model.findings import Assumption
from taintwise.model.unread import Unread


@dataclass(eq=False)
class ClusterDefinition:
    """A whole cluster (`is_whole`), or pools and settings that belong to a cluster that is defined elsewhere."""

    source: Field
    name: str = ""  # the cluster's name, if known
    platform: str = ""
    is_whole: bool = False
    is_from_policy: bool = False  # the policy lists these pools, as all those that the input does not define
    pools: list[PoolBuilder] = field(default_factory=list)
    addons: dict[str, Field | None] = field(default_factory=dict)  # the requested add-ons, with their configuration
    disabled_addons: set[str] = field(default_factory=set)
    patched_addons: set[str] = field(default_factory=set)  # add-ons that may be changed in a way that is not read
    installs_karpenter: Field | None = None
    gaps: list[str] = field(default_factory=list)  # why there may be more pools
    assumptions: list[Assumption] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)

    def merge(self, part: "ClusterDefinition") -> None:
        """Add the pools, add-ons, gaps and notes of another definition to this definition."""
        self.pools += part.pools
        self.addons |= part.addons
        self.disabled_addons |= part.disabled_addons
        self.patched_addons |= part.patched_addons
        self.installs_karpenter = self.installs_karpenter or part.installs_karpenter
        self.gaps += part.gaps
        self.assumptions += part.assumptions
        self.unread += part.unread

    def add_provisioning(self, setting: Field, provider: Literal["AKS", "GKE"]) -> None:
        """Add a pool for the nodes that the provider creates, if `setting` turns on node auto-provisioning.

        If the setting is unknown, record in `gaps` that the cluster might have more pools.
        """
        is_enabled = (setting.text() == "Auto") if provider == "AKS" else setting.flag()
        if is_enabled:
            self.pools.append(on_demand_pool("auto-provisioned", setting, provider))
        elif setting.unknown_cause:
            self.gaps.append(
                f"it is not known whether cluster {self.name} uses node auto-provisioning: {setting.unknown_cause}"
            )


def nearest_among(candidates: Iterable[ClusterDefinition]) -> Callable[[str], list[ClusterDefinition]]:
    """Return a function that takes a file name, and returns the candidates nearest to it in the folder tree."""
    index = PathIndex((Path(candidate.source.file).absolute().parts, candidate) for candidate in candidates)
    return lambda file: index.nearest(Path(file).absolute().parts)
