"""List the blocks of a Terraform root module or plan that taintwise does not check."""

import re
from collections.abc import Iterator

from taintwise.decode.pools.fields import Field
from taintwise.decode.pools.terraform.references import address_of
from taintwise.model.unread import Unread, UnreadKind
from taintwise.terraform.documents import ASSUMPTION, KUBERNETES_TYPES, MODULE, READ_TYPES, RELEASE_TYPES, UNREAD

_AKS_TYPE = re.compile(r"Microsoft\.ContainerService/managedClusters(/agentPools)?@", re.IGNORECASE)
_INSTANCE_KEYS = re.compile(r"\[[^]]*\]")


def unread_block(block: Field, kind: UnreadKind, cause: str, hint: str, detail: str, may_define_nodes: bool) -> Unread:
    """Return a "not checked" entry for a block.

    Instance keys such as `["gpu"]` are removed, so that all instances of one block give equal entries.
    """
    return Unread(
        kind=kind,
        location=block.document.origin.locate(),
        object=_INSTANCE_KEYS.sub("", address_of(block)),
        cause=cause,
        hint=hint,
        detail=detail,
        may_define_nodes=may_define_nodes,
    )


def unread_among(blocks: list[Field]) -> Iterator[Unread]:
    """Yield a "not checked" entry for each block that may define pools or workloads but has no reader."""
    for block in blocks:
        kind = block.document.kind
        if kind == UNREAD:
            yield block["unread"].value
        elif kind not in READ_TYPES | {MODULE, ASSUMPTION} or _is_aks_through_azapi(block):
            cause, hint = "taintwise cannot read pools of this resource type", "Add the nodes with --cluster."
            yield unread_block(block, UnreadKind.POOL, cause, hint, kind, may_define_nodes=True)
        elif kind in KUBERNETES_TYPES and kind not in RELEASE_TYPES:
            cause, hint = (
                "taintwise cannot read what this Terraform resource installs",
                "Add the same object as a manifest to the input.",
            )
            yield unread_block(block, UnreadKind.TEMPLATE, cause, hint, "", may_define_nodes=False)


def _is_aks_through_azapi(block: Field) -> bool:
    return block.document.kind == "azapi_resource" and bool(_AKS_TYPE.match(str(block["type"].value)))
