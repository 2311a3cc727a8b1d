"""Keeps a listener up to date with all the objects of one resource, like client-go's Reflector.

A `Reflector` lists the objects, and then watches for changes from the list's resourceVersion. When a watch ends, the
next watch resumes from the last version seen. If the server no longer has that version, the reflector lists again.
"""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Generic, Protocol, TypeVar

import msgspec

from taintwise.kube.client import Client
from taintwise.kube.errors import ApiError, ExpiredError, api_error, decode_reply
from taintwise.kube.pager import list_pages
from taintwise.kube.resources import Resource
from taintwise.kube.transport import HttpRequest
from taintwise.model.errors import ClusterError

Item = TypeVar("Item")

# How many objects are handed to the listener before other tasks, such as the webhook, get a turn.
BATCH = 10
FIRST_BACKOFF = 0.2
MAX_BACKOFF = 10.0
# The seconds until a resumed watch counts as synced. Such a watch first opens successfully, and only then sends the
# missed events, or the error that its version is too old.
SETTLE = 0.5


class Listener(Protocol):
    """Receives the objects from a `Reflector`, as undecoded JSON.

    The methods run on the event loop, so they must be quick. An exception from a method ends `Reflector.run`.
    """

    def begin_list(self) -> None:
        """Start a new list. Discard any earlier list that was begun but not ended."""

    def add_listed(self, items: Sequence[msgspec.Raw]) -> None:
        """Take the next objects of the list."""

    def end_list(self) -> None:
        """Replace all known objects with the completed list. An object that is not in the list was deleted."""

    def put(self, item: bytes) -> None:
        """Take an object that was added or changed."""

    def delete(self, item: bytes) -> None:
        """Remove an object that was deleted, or that the selector no longer matches. `item` is its last state."""


class ObjectCache(Generic[Item]):
    """A `Listener` that keeps the present objects in `by_name`. `read` decodes an item to (name, object)."""

    def __init__(self, read: Callable[[bytes], tuple[str, Item]], on_change: Callable[[], None] = lambda: None) -> None:
        self.by_name: dict[str, Item] = {}
        self._read, self._on_change = read, on_change
        self._listed: dict[str, Item] = {}

    def begin_list(self) -> None:
        self._listed = {}

    def add_listed(self, items: Sequence[msgspec.Raw]) -> None:
        self._listed.update(self._read(bytes(item)) for item in items)

    def end_list(self) -> None:
        self.by_name = self._listed
        self._on_change()

    def put(self, item: bytes) -> None:
        name, decoded = self._read(item)
        self.by_name[name] = decoded
        self._on_change()

    def delete(self, item: bytes) -> None:
        name, _ = self._read(item)
        self.by_name.pop(name, None)
        self._on_change()


class _Event(msgspec.Struct):
    """One line of a watch: the event's type, such as ADDED, and its object as undecoded JSON."""

    type: str
    object: msgspec.Raw


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str


class _Versioned(msgspec.Struct):
    """The part of any object that holds its resourceVersion."""

    metadata: _Metadata


class Reflector:
    """Lists and watches one resource, and passes the objects to a listener. Start `run()` as a task.

    Every ClusterError is passed to `on_error` and retried, even a refusal by RBAC.

    The server is asked to end each watch within `period` seconds. A watch that is silent for a third longer than that
    counts as dead. So on a healthy connection, `last_contact` (monotonic clock) is never much older than `period`.

    `rest` returns the seconds to sleep between two batches of a list.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        listener: Listener,
        *,
        namespace: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
        period: int = 45,
        page_size: int | None = None,
        on_error: Callable[[ClusterError], None] = lambda _: None,
        rest: Callable[[], float] = lambda: 0,
    ) -> None:
        self.resource = resource
        self.last_contact = -math.inf
        self._client = client
        self._listener = listener
        self._namespace = namespace
        self._labels = labels
        self._fields = fields
        self._period = period
        self._page_size = page_size
        self._on_error = on_error
        self._rest = rest
        self._version = ""  # the resourceVersion to resume from; empty when a new list is needed
        self._synced = asyncio.Event()

    @property
    def synced(self) -> bool:
        """Whether the listener has a complete list, and a watch keeps it current. False after a failure."""
        return self._synced.is_set()

    async def wait_synced(self) -> None:
        """Wait until `synced` is true."""
        await self._synced.wait()

    async def run(self) -> None:
        """List and watch until the task is cancelled. Failures are retried with exponential backoff."""
        backoff = FIRST_BACKOFF
        try:
            while True:
                started, asked_to_wait = time.monotonic(), 0.0
                try:
                    listed = await self._list_if_needed()
                    started = time.monotonic()
                    await self._watch(settle=0 if listed else SETTLE)
                except ClusterError as error:
                    asked_to_wait = self._handle_failure(error)
                # A watch that worked for a good while resets the backoff. If it ended normally, resume at once.
                if self.last_contact - started > self._period / 2:
                    backoff = FIRST_BACKOFF
                    if self.synced:
                        continue
                await asyncio.sleep(max(asked_to_wait, backoff * random.uniform(0.5, 1)))
                backoff = min(backoff * 2, MAX_BACKOFF)
        finally:
            self._synced.clear()

    def _handle_failure(self, error: ClusterError) -> float:
        """Record and report a failure. Return the seconds that the server asked the client to wait."""
        self._synced.clear()
        if isinstance(error, ExpiredError):
            self._version = ""
        self._on_error(error)
        return (error.retry_after or 0.0) if isinstance(error, ApiError) else 0.0

    async def _list_if_needed(self) -> bool:
        """List the objects if there is no usable version to resume from. Return whether it listed."""
        if self._version and not self.synced and await self._server_is_behind():
            self._version = ""
        if self._version:
            return False
        await self._list()
        return True

    async def _server_is_behind(self) -> bool:
        """Return whether the server's resourceVersion is older than the version last seen.

        That happens when etcd is restored from a backup. A watch from the newer version would succeed and send nothing.
        """
        request = HttpRequest("GET", self.resource.path(self._namespace), {"limit": 1})
        server_version = decode_reply(await self._client.send(request), _Versioned).metadata.resource_version
        if not (server_version.isdecimal() and self._version.isdecimal()):
            return False
        return int(server_version) < int(self._version)

    async def _list(self) -> None:
        """Pass one complete and consistent list to the listener, and remember its resourceVersion."""
        pages = list_pages(
            self._client,
            self.resource,
            namespace=self._namespace,
            labels=self._labels,
            fields=self._fields,
            page_size=self._page_size,
        )
        version = ""
        async with contextlib.aclosing(pages):
            async for page in pages:
                if not page.consistent:
                    raise ExpiredError(
                        410, "Expired", f"the list of {self.resource} expired before all its pages were read"
                    )
                if not version:
                    self._listener.begin_list()
                version, self.last_contact = page.resource_version, time.monotonic()
                for start in range(0, len(page.items), BATCH):
                    self._listener.add_listed(page.items[start : start + BATCH])
                    await asyncio.sleep(self._rest())
        self._listener.end_list()
        self._version = version

    async def _watch(self, settle: float) -> None:
        """Pass events to the listener until the watch ends. `synced` turns true after `settle` seconds."""
        params: dict[str, str | int | None] = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": math.ceil(self._period * random.uniform(0.8, 1)),
            "labelSelector": self._labels,
            "fieldSelector": self._fields,
        }
        request = HttpRequest("GET", self.resource.path(self._namespace), params)
        async with self._client.stream(request, silence=self._period * 4 / 3) as chunks:
            self.last_contact = time.monotonic()
            settling = asyncio.get_running_loop().call_later(settle, self._synced.set)
            try:
                async for line in _lines(chunks):
                    self._handle(decode_reply(line, _Event))
            finally:
                settling.cancel()
        self.last_contact = time.monotonic()

    def _handle(self, event: _Event) -> None:
        """Apply one watch event. A BOOKMARK only advances the resourceVersion.

        An ERROR event raises `ApiError`, and makes the reflector list all the objects again.
        """
        item = bytes(event.object)
        if event.type == "ERROR":
            self._version = ""
            raise api_error(item)
        self.last_contact = time.monotonic()
        if event.type == "DELETED":
            self._listener.delete(item)
        elif event.type != "BOOKMARK":
            self._listener.put(item)
        self._version = decode_reply(item, _Versioned).metadata.resource_version


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the complete lines of a stream, however long they are."""
    unfinished, count = b"", 0
    async for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in filter(None, lines):
            yield line
            count += 1
            # Reading a backlog never has to wait, so other tasks must be given their turn explicitly.
            if count % BATCH == 0:
                await asyncio.sleep(0)
