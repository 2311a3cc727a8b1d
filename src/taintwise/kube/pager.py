"""Lists objects one page at a time, so that a large cluster is never in memory all at once.

The next page is requested before the present page is handed over. So the server prepares one page while the caller
decodes another.
"""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

import msgspec

from taintwise.kube.client import Client
from taintwise.kube.errors import ExpiredError, NotFoundError, NotServedError, decode_reply
from taintwise.kube.resources import Resource
from taintwise.kube.transport import JSON, HttpRequest

METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
# Decoding a page blocks the event loop. This many turns of the loop are enough to send the next request first.
_HEAD_START = 10


class Page(NamedTuple):
    """One page of a list."""

    # Undecoded JSON. Items of built-in kinds have no apiVersion or kind. Keeping one item keeps its whole page in
    # memory.
    items: list[msgspec.Raw]
    resource_version: str
    remaining: int | None  # how many items follow this page; None with a selector, because the server does not say
    # False once the list's snapshot has expired. No object comes twice, but this page and the following pages are from
    # a later moment.
    consistent: bool


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    remaining_item_count: int | None = None
    token: str = msgspec.field(default="", name="continue")


class _List(msgspec.Struct):
    metadata: _Metadata
    items: list[msgspec.Raw] | None


async def list_pages(
    client: Client,
    resource: Resource,
    *,
    namespace: str | None = None,
    labels: str | None = None,
    fields: str | None = None,
    page_size: int | None = None,
    metadata_only: bool = False,
) -> AsyncGenerator[Page]:
    """Yield the pages of a list. There is always at least one page, which may be empty.

    Raises `ForbiddenError` if RBAC denies the list, and `NotServedError` if the cluster does not serve the resource. To
    stop early, wrap the generator in `contextlib.aclosing`, which cancels the request for the next page.

    `labels` and `fields` are selectors in kubectl's syntax. With `metadata_only`, the server is asked for only the
    metadata of each object.
    """
    if page_size is None:
        page_size = client.target.page_size
    params: dict[str, str | int | None] = {"limit": page_size, "labelSelector": labels, "fieldSelector": fields}
    accept = METADATA_ONLY if metadata_only else JSON

    def fetch(token: str) -> asyncio.Task[bytes]:
        """Start the request for one page in the background. An empty continue `token` asks for the first page."""
        request = HttpRequest("GET", resource.path(namespace), params | {"continue": token}, accept=accept)
        return asyncio.create_task(client.send(request))

    consistent = True
    next_reply = fetch("")
    try:
        while True:
            try:
                page = decode_reply(await next_reply, _List)
            except NotFoundError as error:
                message = f"the cluster does not serve {resource.plural} in {resource.api_version}"
                raise NotServedError(error.status, error.reason, message) from None
            except ExpiredError as error:
                if not error.continue_token:
                    raise
                # The server offers to go on from the same place, in a newer snapshot.
                consistent = False
                next_reply = fetch(error.continue_token)
                continue
            metadata = page.metadata
            if metadata.token:
                next_reply = fetch(metadata.token)
                for _ in range(_HEAD_START):
                    await asyncio.sleep(0)
            remaining = metadata.remaining_item_count if metadata.token else 0
            yield Page(page.items or [], metadata.resource_version, remaining, consistent)
            if not metadata.token:
                return
    finally:
        next_reply.cancel()
        await asyncio.gather(next_reply, return_exceptions=True)
