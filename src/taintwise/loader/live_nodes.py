"""A live cluster's nodes alone."""

from collections.abc import Iterable, Mapping

import msgspec

from taintwise.decode.objects.nodes import read_node
from taintwise.formats.documents import Document
from taintwise.kube.client import Client
from taintwise.kube.pager import list_pages
from taintwise.kube.resources import NODES
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.nodes import Node


async def list_nodes(client: Client) -> dict[str, Node]:
    return dict([named_node(item) async for page in list_pages(client, NODES) for item in page.items])


def known_names(written: Iterable[str], nodes: Mapping[str, Node]) -> list[str]:
    """Each may be spelt as kubectl prints it."""
    names = list(dict.fromkeys(name.removeprefix("node/").removeprefix("nodes/") for name in written))
    for name in (name for name in names if name not in nodes):
        raise InputError(f"the cluster has no node {name}{did_you_mean(name, nodes)}")
    return names


def named_node(item: bytes | msgspec.Raw) -> tuple[str, Node]:
    node = read_node(Document.of_api(item, "v1", "Node"))
    return node.name, node
