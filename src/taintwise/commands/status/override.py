"""`override`: store an override on some nodes, or a pause on the whole installation. The controller acts on it.

An *override* is an annotation that overrules the policy for a limited time. For example, `open` makes the controller
remove its taints from a node that is not ready yet.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.status.result import unexpired_override
from taintwise.formats.documents import dig
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import ClientConfig, load_client_config
from taintwise.kube.errors import ApiError, decode_reply
from taintwise.kube.resources import LEASES, NODES, Resource
from taintwise.kube.status_lease import lease_of
from taintwise.model.errors import ClusterError, InputError
from taintwise.model.nodes import Node
from taintwise.model.text import named
from taintwise.model.units import Duration
from taintwise.reconcile.node_record import record_of
from taintwise.reconcile.overrides import OVERRIDE_ANNOTATION, Override, OverrideChange
from taintwise.sources.live.api_server import existing_node_names, list_nodes
from taintwise.sources.live.installations import Installations, find_installations

Verb = Literal["hold", "open", "retry", "pause", "clear"]
_DEFAULT_DURATION = Duration(3600)
_MAX_REASON_LENGTH = 200
_WHO_AM_I = Resource("authentication.k8s.io", "v1", "selfsubjectreviews", "SelfSubjectReview", namespaced=False)
_CONFIRMATION_TRIES = 20
_CONFIRMATION_POLL_SECONDS = 0.25
_NOT_ALIVE = "no controller is alive, so the change has no effect until a controller starts"


class OverrideRequest(Struct, frozen=True, kw_only=True):
    """The arguments of `override`. With no nodes, the request is for the whole cluster."""

    verb: Verb
    nodes: Sequence[str] = ()
    duration: Duration | None = None
    reason: str = ""
    installation: str | None = None

    def __post_init__(self) -> None:
        """Raise InputError if the verb, the nodes and the duration do not go together."""
        if not self.nodes and self.verb not in ("pause", "clear"):
            raise InputError(f"name the nodes to {self.verb}. Only pause and clear can apply to the whole cluster")
        if self.verb == "clear" and (self.duration is not None or self.reason):
            raise InputError("--for and --reason cannot be used with clear")
        if self.duration is not None and self.duration < 1:
            raise InputError("--for must be at least 1s")
        if len(self.reason) > _MAX_REASON_LENGTH or not self.reason.isprintable():
            raise InputError(f"--reason must be one line of at most {_MAX_REASON_LENGTH} characters")


class OverrideRun:
    """Runs one `override` command. `changes` lists what was stored, even if the write to a later node failed."""

    def __init__(self, request: OverrideRequest) -> None:
        self._request = request
        self.changes: list[OverrideChange] = []

    @property
    def warnings(self) -> list[str]:
        """The warnings of all changes, without repeats."""
        return list(dict.fromkeys(change.warning for change in self.changes if change.warning))

    def apply(
        self, kubeconfig: str | None, context: str | None, on_change: Callable[[OverrideChange], None] | None = None
    ) -> None:
        """Store or clear the overrides in the cluster, and call `on_change` after each one."""

        async def apply_all() -> None:
            """Store the overrides in the cluster, and report each change as it is made."""
            async for change in _store_overrides(load_client_config(kubeconfig, context), self._request):
                self.changes.append(change)
                if on_change:
                    on_change(change)

        asyncio.run(apply_all())


async def _store_overrides(target: ClientConfig, request: OverrideRequest) -> AsyncIterator[OverrideChange]:
    """Yield each change as soon as it is stored."""
    async with Client(target) as client:
        nodes = await list_nodes(client)
        names = existing_node_names(request.nodes, nodes)
        installations = await find_installations(client, request.installation, nodes.values())
        new = None  # for `clear`
        if request.verb != "clear":
            user = await _current_user(client)
            now = round(client.server_time(), 3)
            until = now + (request.duration or _DEFAULT_DURATION)
            new = Override(verb=request.verb, at=now, until=until, reason=request.reason, by=user)
        for name in names:
            yield await _store_on_node(client, nodes[name], new, installations)
        if not names:
            yield await _store_cluster_pause(client, new, installations, list(nodes.values()))


async def _current_user(client: Client) -> str:
    """Return the user's name as the API server knows it, or an empty string if the server does not say."""
    with suppress(ApiError):
        reply = await client.create(_WHO_AM_I, {"apiVersion": _WHO_AM_I.api_version, "kind": _WHO_AM_I.kind})
        return str(dig(decode_reply(reply, dict[str, Any]), "status", "userInfo", "username") or "")
    return ""


def _annotation_patch(override: Override | None) -> dict[str, object]:
    """Return the merge patch that stores the override. With None, the patch removes the annotation."""
    return {"metadata": {"annotations": {OVERRIDE_ANNOTATION: override.encode() if override else None}}}


async def _store_on_node(
    client: Client, node: Node, new: Override | None, installations: Installations
) -> OverrideChange:
    """Store an override on a node. If `new` is None, clear the node's override."""
    old = unexpired_override(node, client.server_time())
    is_controller_alive = any(installation.leader for installation in installations.found)
    if new:
        await client.patch(NODES, node.name, _annotation_patch(new))
    elif old and is_controller_alive:
        # Only mark it as expired. The controller then removes the annotation, and raises an Event about that.
        await client.patch(NODES, node.name, _annotation_patch(replace(old, until=0)))
    elif OVERRIDE_ANNOTATION in node.annotations:
        await client.patch(NODES, node.name, _annotation_patch(None))

    warning = ""
    if new and not is_controller_alive and not installations.hidden:
        warning = _NOT_ALIVE
    elif new and new.verb == "open" and not record_of(node).owners:
        warning = (
            f"taintwise has no taint to remove from node {node.name}. To see where the node's taints come from, "
            f"run: taintwise explain node/{node.name}"
        )
    return OverrideChange(node=node.name, old=old, new=new, warning=warning)


async def _store_cluster_pause(
    client: Client, new: Override | None, installations: Installations, nodes: list[Node]
) -> OverrideChange:
    """Store a pause of the whole cluster on the status Lease. If `new` is None, clear the pause.

    Wait a few seconds for a live controller to confirm the change. Raise ClusterError if RBAC hides the Lease, and
    InputError if no controller has published a Lease.
    """
    controller = installations.single()
    if controller is None:
        if installations.hidden:
            raise ClusterError(f"RBAC does not let this user get the Lease {installations.hidden[0]}-status")
        raise InputError(
            "no controller has published a status Lease in this cluster. To pause such a controller, "
            "set paused: true in its policy"
        )
    namespace, lease_name = lease_of(controller.name)
    warning = ""
    if new or controller.pause:
        await client.patch(LEASES, lease_name, _annotation_patch(new), namespace)
        if not controller.leader:
            warning = _NOT_ALIVE
        elif not await _wait_for_confirmation(client, controller.name, new):
            warning = (
                "the change is stored, but the controller has not confirmed it yet. Check again with taintwise status"
            )

    # After `clear`, say what still holds the controller back.
    if not new:
        overridden_nodes = [node.name for node in nodes if unexpired_override(node, client.server_time())]
        if controller.policy and controller.policy.paused:
            warning = "the controller stays paused, because its policy has paused: true"
        elif overridden_nodes and not warning:
            warning = (
                f"there is still an override on {named('node', overridden_nodes)}. To clear a node's override, "
                "run: taintwise override clear NODE"
            )
    return OverrideChange(installation=controller.name, old=controller.pause, new=new, warning=warning)


async def _wait_for_confirmation(client: Client, name: str, pause: Override | None) -> bool:
    """Wait a few seconds for the controller to report this pause, or the end of a pause. Return whether it did."""
    paused_at = pause.at if pause else None
    for _ in range(_CONFIRMATION_TRIES):
        await asyncio.sleep(_CONFIRMATION_POLL_SECONDS)
        installations = await find_installations(client, name)
        if any(installation.report.paused_at == paused_at for installation in installations.found):
            return True
    return False
