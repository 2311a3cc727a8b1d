"""Custom resources that carry tolerations, and where in them those stand."""

from datetime import date
from functools import cache
from typing import Literal

from msgspec import Struct

from taintwise.catalog.tables import read_table
from taintwise.model.taints import Tolerations


class PodSpecPath(Struct, frozen=True, forbid_unknown_fields=True):
    group: str
    kinds: tuple[str, ...]
    paths: tuple[str, ...]  # each is the mapping that holds `tolerations`, with [] for a list
    source: str = ""
    runs_as: Literal["Deployment", "StatefulSet", "DaemonSet", "Job"] = "Deployment"
    mode_path: str = ""  # a field that overrides `runs_as`, by naming a kind in any letter case
    always_runs: bool = False  # it has pods even where the path is absent
    is_partial: bool = False  # its tolerations are joined with others, so they do not say where its pods may run
    makes: str = ""  # the name of the workload that its operator creates; {} is the resource's name
    advice: str = ""


class CalicoDefaults(Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    narrowed_in: tuple[int, int]  # the operator's release from which Typha has `typha` and not `everything`
    everything: Tolerations
    control_plane: Tolerations
    typha: Tolerations


class _Table(Struct, forbid_unknown_fields=True):
    checked: date
    pod_spec: tuple[PodSpecPath, ...]
    calico: CalicoDefaults


@cache
def _table() -> _Table:
    return read_table("custom_resources", _Table)


def known_pod_specs(group: str, kind: str) -> list[PodSpecPath]:
    return [entry for entry in _table().pod_spec if entry.group == group and kind in entry.kinds]


def calico_defaults() -> CalicoDefaults:
    return _table().calico
