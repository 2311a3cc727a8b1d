"""The check at the start of a drain: who the user is, what the user may not do, and what time the server has.

All missing permissions are reported together, before anything is changed. The check has two steps. The first step
asks for each permission in the whole cluster. If the user can read the cluster, the second step asks again for just
the drain's nodes and their pods' namespaces, because a team's roles may cover only those.
"""

import asyncio
import time
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.drain.permissions import (
    CREATE_EVENTS,
    FOR_CHANGES,
    LIST_LEASES,
    WITHOUT_OPTIONAL,
    describe,
    is_optional,
)
from taintwise.kube.access import Permission, is_allowed, user_name
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import ClientConfig
from taintwise.kube.discovery import served_resources, served_versions
from taintwise.model.errors import ClusterError


class Access(Struct, frozen=True, kw_only=True):
    """One user's access to one live cluster."""

    target: ClientConfig
    user: str  # as the API server names the user; empty if the server does not say
    clock_skew: float  # seconds by which the API server's clock is ahead of the local clock
    missing: tuple[Permission, ...]

    def now(self) -> float:
        """Return the time by the API server's clock, which is the time that the controller's windows mean."""
        return time.time() + self.clock_skew

    @property
    def can_read_cluster(self) -> bool:
        """Whether the user may list and watch every kind that a drain reads."""
        return all(is_optional(permission) for permission in set(self.missing) - {*FOR_CHANGES, LIST_LEASES})

    @property
    def can_drain(self) -> bool:
        """Whether the user has every permission that the drain cannot do without."""
        return all(is_optional(permission) for permission in self.missing)

    def without(self, permission: Permission) -> "Access":
        """Return a copy in which this permission no longer counts as missing."""
        return replace(self, missing=tuple(other for other in self.missing if other != permission))

    def narrowed_to(self, nodes: Collection[str], namespaces: Collection[str]) -> "Access":
        """Return a copy in which a permission for changes is missing only where this drain needs that permission.

        This asks the API server again, for each of these nodes and namespaces.
        """
        narrow = []
        for permission in set(self.missing) & set(FOR_CHANGES):
            if permission.resource == "nodes":
                narrow += [permission._replace(name=name) for name in nodes]
            else:
                narrow += [permission._replace(namespace=namespace) for namespace in namespaces]
        if CREATE_EVENTS in self.missing and "default" not in namespaces:
            narrow.append(CREATE_EVENTS._replace(namespace="default"))  # a node's Events go there

        async def ask() -> list[Permission]:
            """Ask the API server which of the per-node and per-namespace permissions the user lacks."""
            async with Client(self.target) as client:
                return await _denied(client, narrow)

        others = [permission for permission in self.missing if permission not in FOR_CHANGES]
        return replace(self, missing=(*others, *(asyncio.run(ask()) if narrow else ())))

    @property
    def _user_title(self) -> str:
        return f"user {self.user}" if self.user else "this user"

    def warning(self) -> str:
        """Return the sentence that lists the missing permissions, if all of them are optional."""
        effects = dict.fromkeys(WITHOUT_OPTIONAL[permission.resource] for permission in self.missing)
        return f"{self._user_title} lacks these permissions: {describe(self.missing)}. So {', and '.join(effects)}"

    def error(self) -> ClusterError:
        """Return the error that lists every missing permission."""
        advice = "The command `taintwise export drain-role` prints a ClusterRole with these permissions"
        if LIST_LEASES in self.missing:
            advice += (
                ". The controller's limits are stored in a Lease. To drain without those limits, add --accept limits"
            )
        missing = describe(self.missing)
        return ClusterError(f"{self._user_title} lacks permissions that the drain needs: {missing}. {advice}")


def check_access(target: ClientConfig, needed: Sequence[Permission]) -> Access:
    """Ask the API server which of these permissions the user lacks in the whole cluster."""

    async def ask() -> Access:
        """Ask the API server for the user's name, the clock skew, and the permissions that the user lacks."""
        async with Client(target) as client:
            user = await user_name(client)
            clock_skew = client.clock_skew()
            missing = await _for_served_resources(client, await _denied(client, needed))
            return Access(target=target, user=user, clock_skew=clock_skew, missing=tuple(missing))

    return asyncio.run(ask())


async def _denied(client: Client, permissions: Sequence[Permission]) -> list[Permission]:
    """Ask the API server about each permission, and return the permissions that the user lacks."""
    answers = await asyncio.gather(*(is_allowed(client, permission) for permission in permissions))
    return [permission for permission, answer in zip(permissions, answers, strict=True) if not answer]


async def _for_served_resources(client: Client, permissions: list[Permission]) -> list[Permission]:
    """Leave out the permissions for resources that this cluster does not have, such as Karpenter's NodePools."""
    groups = {permission.group for permission in permissions} - {""}
    if not groups:
        return permissions
    versions = await served_versions(client)
    served: set[tuple[str, str]] = set()
    for group in groups:
        for version in versions.get(group, ()):
            served.update((group, resource.plural) for resource in await served_resources(client, group, version))
    return [
        permission
        for permission in permissions
        if not permission.group or (permission.group, permission.resource) in served
    ]
