"""The add-ons that a managed platform runs on the user's nodes, such as CoreDNS on EKS.

The user's files do not show these workloads, but the user's taints can keep them from running. The platforms'
DaemonSets are not listed, because they tolerate every taint.
"""

from datetime import date
from functools import cache

from msgspec import Struct, field

from taintwise.catalog.tables import CatalogEntry, read_table
from taintwise.model.taints import Toleration, Tolerations

# The platforms that write their name differently from their key. k3s and kubeadm do not.
_PLATFORM_NAMES = {"aks": "AKS", "doks": "DigitalOcean", "eks": "EKS", "gke": "GKE", "rke2": "RKE2", "talos": "Talos"}


class Addon(CatalogEntry, frozen=True, kw_only=True):
    """One Deployment that a platform installs."""

    platform: str
    name: str  # the name of its Deployment in kube-system
    tolerations: tuple[str, ...]  # keys of the file's `toleration` table; see `tolerations_of`
    checked: date  # when the entry was last compared with its source
    labels: dict[str, str] = field(default_factory=dict)
    node_selector: dict[str, str] = field(default_factory=dict)
    is_dns: bool = False  # it is the cluster's DNS server
    is_often_off: bool = False  # users often turn it off, with a flag that no input shows
    installed_as: str = ""  # the name by which a cluster's definition enables and configures the add-on
    is_optional: bool = False  # the platform does not install it by default
    values_key: str = ""  # the key of its settings in the configuration values; empty if they are at the top level
    advice: str = ""  # how to change its tolerations; replaces the platform's general advice

    @property
    def may_cause_error(self) -> bool:
        """Whether the add-on is certain enough for a finding about it to be an error."""
        return self.confirmed and not self.is_often_off


class _Table(Struct, forbid_unknown_fields=True):
    """The contents of `data/addons.toml`: tolerations by name, advice by platform, and the add-ons."""

    toleration: dict[str, Toleration]
    advice: dict[str, str]
    addon: tuple[Addon, ...]


@cache
def _table() -> _Table:
    return read_table("addons", _Table)


def addons_of(platform: str) -> list[Addon]:
    """Return the add-ons of a platform, such as "eks"."""
    return [addon for addon in _table().addon if addon.platform == platform]


def platform_name(platform: str) -> str:
    """Return a platform's name for use in a message, such as "DigitalOcean" for "doks"."""
    return _PLATFORM_NAMES.get(platform, platform)


def tolerations_of(addon: Addon) -> Tolerations:
    """Return the tolerations that the add-on has by default."""
    return tuple(_table().toleration[name] for name in addon.tolerations)


def advice_for_addon(addon: Addon) -> str:
    """Return the advice for a user whose taints keep this add-on from running."""
    return addon.advice or _table().advice[addon.platform]
