"""What an API server is, and what it serves."""

import msgspec

from taintwise.kube.client import Client
from taintwise.kube.errors import NotFoundError, decode_reply
from taintwise.kube.resources import Resource, group_path
from taintwise.kube.transport import Request


class _Build(msgspec.Struct, rename="camel"):
    git_version: str


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct):
    name: str
    versions: list[_Version]


class _Groups(msgspec.Struct):
    groups: list[_Group]


class _Served(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool


class _Resources(msgspec.Struct):
    resources: list[_Served] | None = None


async def server_version(client: Client) -> str:
    """Such as "v1.34.3", or "v1.33.5-eks-113cf36"."""
    return decode_reply(await client.send(Request("GET", "/version")), _Build).git_version


async def served_versions(client: Client) -> dict[str, list[str]]:
    """Each group's versions, the preferred one first. The core group is ""."""
    groups = decode_reply(await client.send(Request("GET", "/apis")), _Groups).groups
    return {"": ["v1"]} | {group.name: [each.version for each in group.versions] for group in groups}


async def served_resources(client: Client, group: str, version: str) -> list[Resource]:
    """Without subresources. Empty if that version is not served."""
    try:
        found = decode_reply(await client.send(Request("GET", group_path(group, version))), _Resources).resources
    except NotFoundError:
        return []
    return [Resource(group, version, it.name, it.kind, it.namespaced) for it in found or [] if "/" not in it.name]


async def find_resource(client: Client, group: str, kind: str) -> Resource | None:
    """The kind at the best version that serves it, if any does."""
    for version in (await served_versions(client)).get(group, []):
        for resource in await served_resources(client, group, version):
            if resource.kind == kind:
                return resource
    return None
