"""Report custom resources that set node taints but cannot be read as a node pool, such as a NodeFeatureRule."""

from collections.abc import Iterator, Sequence
from typing import Any

from taintwise.decode.custom_resources.unknown_kinds import IGNORED_GROUPS, MAX_SEARCH_DEPTH, NOT_SEARCHED
from taintwise.decode.placeholders import object_name
from taintwise.formats.documents import Document, dig
from taintwise.model.origins import FieldPath, OriginKind
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadKind

_TAINT_FIELDS = frozenset({"taint", "taints", "nodetaints"})
# These kinds taint nodes that exist already. Any other kind with taints probably defines a node pool.
_KINDS_THAT_ADD_NO_NODES = frozenset({"NodeFeatureRule", "NodeReadinessRule"})


def unread_taints(documents: Sequence[Document]) -> Iterator[Unread]:
    """Yield a "not checked" entry for each custom resource in a file that sets taints on unknown nodes."""
    for document in documents:
        # An object from a cluster comes with the cluster's Nodes, which show the taints.
        if document.origin.kind is OriginKind.LIVE or document.has_uid or document.group.endswith(IGNORED_GROUPS):
            continue
        taints = list(_find_taints(document.data, ())) if document.may_contain(b"taint") else []
        if not taints:
            continue
        # Imported here so that an input with no such resource does not pay for the pool readers.
        from taintwise.decode.pools.readers import is_pool_kind

        if is_pool_kind(document):
            continue
        yield Unread(
            kind=UnreadKind.CUSTOM_RESOURCE,
            location=document.origin.locate(taints[0][0]),
            object=object_name(document),
            cause="a custom resource sets taints, and taintwise cannot tell which nodes get them",
            detail=join_words(dict.fromkeys(key for _, key in taints)),
            hint="Add the nodes with --cluster or a snapshot.",
            may_define_nodes=document.kind not in _KINDS_THAT_ADD_NO_NODES,
        )


def _find_taints(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    """Yield the path and the key of each taint, which may be a mapping or a text such as `gpu=true:NoSchedule`."""
    if not isinstance(data, dict | list) or len(path) >= MAX_SEARCH_DEPTH:
        return
    for step, value in data.items() if isinstance(data, dict) else enumerate(data):
        if str(step).lower() in _TAINT_FIELDS:
            for taint in value if isinstance(value, list) else [value]:
                if isinstance(taint, str) and ":" in taint:
                    yield (*path, step), taint.partition(":")[0].partition("=")[0]
                elif dig(taint, "key"):
                    yield (*path, step), str(taint["key"])
        elif not isinstance(value, str) and step not in NOT_SEARCHED:
            yield from _find_taints(value, (*path, step))
