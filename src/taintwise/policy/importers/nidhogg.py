"""Convert a nidhogg configuration to one continuous gate for each DaemonSet, with nidhogg's own taint keys.

Both forks of nidhogg, uswitch's and pelotech's, are supported.
"""

from typing import Any

from msgspec import Struct

from taintwise.formats.documents import Document
from taintwise.model.errors import InputError
from taintwise.model.selectors import Selector
from taintwise.model.taints import EFFECTS, NO_SCHEDULE

_PREFIX = "nidhogg.uswitch.com"


class _DaemonSet(Struct, forbid_unknown_fields=True):
    name: str
    namespace: str


class _Config(Struct, rename="camel", forbid_unknown_fields=True):
    """nidhogg's configuration file."""

    daemonsets: tuple[_DaemonSet, ...] = ()
    node_selector: tuple[str, ...] = ()
    taint_name_prefix: str = ""
    taint_effect: str = ""
    taint_removal_delay_in_seconds: int = 0


def recognises(document: Document) -> bool:
    """Decide whether the document is a nidhogg configuration, which has `daemonsets` and no `kind`."""
    data = document.data
    return not document.kind and isinstance(data, dict) and ("daemonsets" in data or "daemonSets" in data)


def convert(document: Document, warnings: list[str]) -> dict[str, Any]:
    """Return the Policy's `gates` section, and append the differences in behaviour to `warnings`."""
    # Go matches keys without regard to case, so nidhogg also accepts the common spelling `daemonSets`.
    data = {"daemonsets" if key == "daemonSets" else key: value for key, value in document.data.items()}
    config, file = document.convert(data, _Config), document.origin.file
    effect, prefix = config.taint_effect or NO_SCHEDULE, config.taint_name_prefix or _PREFIX
    if effect not in EFFECTS:
        warnings.append(
            f"{file}: taintEffect {effect} is not a valid effect, so taintwise uses NoSchedule, as nidhogg does"
        )
        effect = NO_SCHEDULE
    if len(config.node_selector) > 1:
        warnings.append(
            f"{file}: in taintwise, a node must match every nodeSelector entry. "
            "pelotech's nidhogg uses only the last entry"
        )
    shared = {
        "nodeSelector": _joined_selector(config.node_selector, document),
        "mode": "continuous",
        "requireNodeReady": False,
        "stableFor": f"{max(config.taint_removal_delay_in_seconds, 0)}s",
        "readyAnnotations": [f"{_PREFIX}/first-time-ready", f"{prefix}/ready-since"],
    }
    gates = [
        {
            "name": f"{namespace}.{name}",
            "daemonSets": [f"{namespace}/{name}"],
            "taint": {"key": f"{prefix}/{namespace}.{name}", "effect": effect},
            **shared,
        }
        for namespace, name in dict.fromkeys(
            (daemon_set.namespace, daemon_set.name) for daemon_set in config.daemonsets
        )
    ]
    return {"gates": gates}


def _joined_selector(entries: tuple[str, ...], document: Document) -> str:
    """Return one selector that requires all the entries of `nodeSelector`."""
    joined = Selector()
    for position, entry in enumerate(entries):
        try:
            joined &= Selector.parse(entry)
        except InputError as error:
            raise document.error(error.cause, ("nodeSelector", position)) from None
    return str(joined)
