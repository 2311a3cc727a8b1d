"""What `taintwise drain` has done to a node. It has an annotation of its own, since a controller owns the other."""

from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import Node
from taintwise.model.stored import decode_stored
from taintwise.reconcile.node_record import Awaited

DRAIN_ANNOTATION = "taintwise.dev/drain"


class DrainRecord(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """It is stored data: fields are only ever added."""

    started: float = 0  # of the run that wrote it
    cordoned: bool = False  # by a drain
    drained: bool = False
    slot_until: float | None = None  # a running drain renews it, so one that was killed gives its slot back
    awaited: tuple[Awaited, ...] = ()
    disrupted_at: float | None = None


_NONE = DrainRecord()


def drain_record_of(node: Node) -> DrainRecord:
    """One that cannot be read counts as none."""
    text = node.annotations.get(DRAIN_ANNOTATION)
    return _NONE if text is None else _decoded(text)


@lru_cache(maxsize=1024)
def _decoded(text: str) -> DrainRecord:
    return decode_stored(text, DrainRecord) or _NONE


def with_drain_record(node: Node, record: DrainRecord | None) -> Node:
    annotations = {key: value for key, value in node.annotations.items() if key != DRAIN_ANNOTATION}
    if record:
        is_same = DRAIN_ANNOTATION in node.annotations and record == drain_record_of(node)
        annotations[DRAIN_ANNOTATION] = (
            node.annotations[DRAIN_ANNOTATION] if is_same else msgspec.json.encode(record).decode()
        )
    return replace(node, annotations=FrozenMap(annotations))


def has_drain_cordon(node: Node) -> bool:
    return node.unschedulable and drain_record_of(node).cordoned


def without_lifted_cordon(node: Node, wanted: Node, now: float) -> Node:
    """Once someone has uncordoned a drained node, its record must not claim the next cordon."""
    if node.unschedulable or DRAIN_ANNOTATION not in node.annotations:
        return wanted
    record = drain_record_of(node)
    is_running = record.slot_until is not None and now < record.slot_until
    return with_drain_record(wanted, replace(record, cordoned=False) if is_running else None)
