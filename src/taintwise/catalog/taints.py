"""Well-known taints: what each taint means, who sets it and who removes it."""

from datetime import date
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from msgspec import Struct

from taintwise.catalog.tables import CatalogEntry, read_table

CONTROL_PLANE_KEYS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
CRITICAL_ADDONS_KEY = "CriticalAddonsOnly"


class TaintClass(StrEnum):
    """Why a taint is on a node, which tells whether the taint will go away."""

    LASTING = "lasting"  # permanent: it dedicates a node to some pods. Unrecognised taints are in this class
    CORDON = "cordon"  # the node is cordoned
    HEALTH = "health"  # it follows a node condition, such as not-ready or disk-pressure
    STARTUP = "startup"  # it is removed once a new node is ready for pods
    DISRUPTION = "disruption"  # the node is about to be removed or restarted
    # It keeps other pods off a node that was made for one pod. That pod does not tolerate the taint either.
    SERVERLESS = "serverless"
    PROBLEM = "problem"  # set by one of the policy's problems


class KnownTaint(CatalogEntry, frozen=True, kw_only=True):
    """The catalog's description of one well-known taint."""

    keys: tuple[str, ...]  # the taint's keys, with * as a wildcard
    kind: TaintClass
    meaning: str
    set_by: str
    removed_by: str
    value: str | None = None  # the value that the taint always has, which may be empty; None if the value varies

    def __post_init__(self) -> None:
        """Reject a startup taint that was not checked against its source (`confirmed`)."""
        # The other classes need no confirmation: they only suppress findings, or are the default for any taint.
        if self.kind is TaintClass.STARTUP and not self.confirmed:
            raise ValueError("a startup taint can make blocks-bootstrap an error, so it must be confirmed")


class _Table(Struct, forbid_unknown_fields=True):
    checked: date
    taint: tuple[KnownTaint, ...]


@cache
def _known_taints() -> tuple[KnownTaint, ...]:
    return read_table("taints", _Table).taint


@lru_cache(maxsize=4096)
def known_taint(key: str) -> KnownTaint | None:
    """Return the catalog's first entry that matches this taint key, or None."""
    for known in _known_taints():
        if any(fnmatchcase(key, pattern) for pattern in known.keys):
            return known
    return None


def class_of_key(key: str) -> TaintClass:
    """Return the catalog's class for a taint key. A key that is not in the catalog counts as permanent."""
    known = known_taint(key)
    return known.kind if known else TaintClass.LASTING


def exact_keys() -> list[str]:
    """Return the keys of all well-known taints, without the patterns."""
    keys: list[str] = []
    for known in _known_taints():
        keys.extend(key for key in known.keys if "*" not in key)
    return keys


def startup_keys() -> list[str]:
    """Return the keys of the well-known startup taints. Patterns are left out, since no toleration can name them."""
    return [key for key in exact_keys() if class_of_key(key) is TaintClass.STARTUP]
