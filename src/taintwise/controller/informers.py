"""Keeps the process's one ClusterState in step with the API server."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

import msgspec

from taintwise.controller.logs import log
from taintwise.controller.watches import NODES, Watch, merged
from taintwise.decode.kinds import KINDS
from taintwise.decode.objects import wire
from taintwise.decode.updates import Name, StateWriter, identity
from taintwise.formats.documents import Document
from taintwise.kube.client import Client
from taintwise.kube.errors import ForbiddenError, NotFoundError
from taintwise.kube.watch import Reflector
from taintwise.model.errors import ClusterError, InputError
from taintwise.state.cluster import ClusterState

# How long a list may lag our own write. Past that, a lower version means that etcd was restored from a backup.
_LIST_LAG = 60
_REST, _GIVE_WAY_FOR = 0.001, 0.05  # seconds


class _Informer:
    """For one watch. A new list is applied as it comes, so memory never holds two."""

    def __init__(self, watch: Watch, informers: "Informers", names: set[Name]) -> None:
        self.names = names
        self.is_absent = False
        self._watch, self._kind, self._informers = watch, KINDS[watch.kind], informers
        self._unlisted: set[Name] = set()  # what we hold, and the list has yet to name
        self._ahead: dict[Name, tuple[int, float]] = {}  # what we read directly, until the watch catches up
        self.reflector = Reflector(
            informers.client,
            self._kind.resource,
            self,
            namespace=watch.namespace,
            labels=watch.labels,
            fields=watch.fields,
            period=informers.period,
            on_error=self._failed,
            rest=informers.rest,
        )
        self.task = informers.group.create_task(self.reflector.run())

    def begin_list(self) -> None:
        self._unlisted = self.names.copy()
        recent = time.monotonic() - _LIST_LAG
        self._ahead = {name: seen for name, seen in self._ahead.items() if seen[1] > recent}

    def add_listed(self, items: Sequence[msgspec.Raw]) -> None:
        self._unlisted.difference_update(self._put(self._document(item)) for item in items)

    def end_list(self) -> None:
        gone, self._unlisted = self._unlisted, set()
        self.drop(gone)

    def put(self, item: bytes) -> None:
        self._put(self._document(item))
        self._informers.changed()

    def delete(self, item: bytes) -> None:
        self.drop([identity(self._document(item))])

    def put_fresh(self, item: bytes) -> None:
        """A node in reply to our own request. The watch may have told of it already, or of something later."""
        name, version = identity(document := self._document(item)), _version(document)
        known = self._informers.state.nodes.get(name[1])
        if known and version > _number(known.resource_version):
            self._informers.writer.put(self._kind, document)
            self._ahead[name] = (version, time.monotonic())

    def drop(self, names: Iterable[Name]) -> None:
        for name in list(names):
            self.names.discard(name)
            self._ahead.pop(name, None)
            self._informers.writer.delete(self._kind, name)
        self._informers.changed()

    def _put(self, document: Document) -> Name:
        if self._ahead and (name := identity(document)) in self._ahead:
            if _version(document) < self._ahead[name][0]:
                return name
            del self._ahead[name]
        try:
            name = self._informers.writer.put(self._kind, document)
        except InputError as error:
            name = identity(document)
            log.warning("object passed over", kind=document.kind, name="/".join(filter(None, name)), error=str(error))
        self.names.add(name)
        return name

    def _document(self, item: bytes | msgspec.Raw) -> Document:
        return Document.of_api(item, self._kind.resource.api_version, self._kind.resource.kind)

    def _failed(self, error: ClusterError) -> None:
        self.is_absent = self._watch.is_optional and (
            self.is_absent or isinstance(error, ForbiddenError | NotFoundError)
        )
        if self.is_absent:  # the reflector keeps trying, in case it is installed later
            self.drop(self.names)
        elif self._informers.retries:
            log.warning("watch failed", resource=str(self._kind.resource), error=str(error))
        else:
            raise error


def _number(version: str) -> int:
    return int(version) if version.isdecimal() else 0


def _version(document: Document) -> int:
    return _number(document.typed(wire.Object).metadata.resource_version)


class Informers:
    """Its watches are tasks of `group`. With `retries` off, the first failure ends them all."""

    def __init__(
        self, client: Client, state: ClusterState, group: asyncio.TaskGroup, *, period: int, retries: bool = True
    ) -> None:
        self.client, self.state, self.group, self.period, self.retries = client, state, group, period, retries
        self.writer = StateWriter(state)
        self.on_change: Callable[[], None] = lambda: None
        self.also_needed: list[Reflector] = []  # not in the state, but nothing is decided while they lag
        self._running: dict[Watch, _Informer] = {}
        self._gives_way_until = 0.0

    def give_way(self) -> None:
        """Slow any list for a moment. At full speed it takes every other turn of the loop, and reviews pile up."""
        self._gives_way_until = time.monotonic() + _GIVE_WAY_FOR

    def rest(self) -> float:
        return _REST if time.monotonic() < self._gives_way_until else 0

    def follow(self, watches: Iterable[Watch], *, afresh: bool = False) -> None:
        """A new watch inherits the objects of those that it replaces, until its own list says which are left."""
        wanted = merged(watches)
        ended = {each: self._running.pop(each) for each in list(self._running) if afresh or each not in wanted}
        for watch in wanted - self._running.keys():
            inherited = (name for each, old in ended.items() if each.kind == watch.kind for name in old.names)
            names = {name for name in inherited if watch.namespace in (None, name[0])}
            self._running[watch] = _Informer(watch, self, names)
        self.state.watched = {each.kind for each in wanted if not (each.namespace or each.fields or each.is_optional)}
        for watch, old in ended.items():
            old.task.cancel()
            old.drop(old.names.difference(*(new.names for it, new in self._running.items() if it.kind == watch.kind)))

    def changed(self) -> None:
        self.writer.flush()
        self.on_change()

    @property
    def stale(self) -> list[str]:
        """The kinds of which our view cannot be trusted."""
        needed = (*(each.reflector for each in self._running.values() if not each.is_absent), *self.also_needed)
        return sorted({str(each.resource) for each in needed if not each.synced})

    async def wait_synced(self) -> None:
        # Polled, since a watch that is awaited may be dropped by a new policy.
        while self.stale:
            await asyncio.sleep(0.02)

    def stop(self) -> None:
        for informer in self._running.values():
            informer.task.cancel()

    def saw_node(self, reply: bytes) -> None:
        self._running[NODES].put_fresh(reply)
