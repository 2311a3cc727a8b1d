"""Keep the process's single ClusterState in step with the API server.

There is one informer for each watch. Unlike in client-go, an informer has no cache of its own: it decodes each
object straight into the shared state. A node that arrives in the reply to taintwise's own request is stored at once,
and older versions that the watch delivers afterwards are ignored. So the state never goes back to before that write.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

import msgspec

from taintwise.controller.logs import log
from taintwise.controller.watches import NODES, Watch, merged
from taintwise.decode.kinds import KINDS
from taintwise.decode.objects import wire
from taintwise.decode.updates import NamespacedName, StateWriter, namespace_and_name
from taintwise.formats.documents import Document
from taintwise.kube.client import Client
from taintwise.kube.errors import ForbiddenError, NotFoundError
from taintwise.kube.watch import Reflector
from taintwise.model.errors import ClusterError, InputError
from taintwise.state.cluster import ClusterState

# Seconds that a list may lag taintwise's own write. After that, a lower version means that etcd was restored.
_LIST_LAG = 60
_GIVE_WAY_FOR = 0.05  # seconds for which lists slow down after an admission review
_REST = 0.001  # seconds that a slowed list pauses between its steps


class _Informer:
    """Applies the lists and the events of one watch to the state. Its Reflector calls the methods.

    A new list is applied page by page, so memory never holds two copies of the objects.
    """

    def __init__(self, watch: Watch, informers: "Informers", names: set[NamespacedName]) -> None:
        self.names = names
        self.is_absent = False  # the kind is optional, and the cluster does not serve it or forbids it
        self._watch, self._kind, self._informers = watch, KINDS[watch.kind], informers
        self._unlisted: set[NamespacedName] = set()  # objects in the state that the running list has not named yet
        # Objects that were read directly and are newer than the watch: their version, and when they were read.
        self._ahead: dict[NamespacedName, tuple[int, float]] = {}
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
        """Start a full list. Objects that the list does not name are removed by `end_list`."""
        self._unlisted = self.names.copy()
        cutoff = time.monotonic() - _LIST_LAG
        self._ahead = {name: (version, read_at) for name, (version, read_at) in self._ahead.items() if read_at > cutoff}

    def add_listed(self, items: Sequence[msgspec.Raw]) -> None:
        """Store one page of a list."""
        self._unlisted.difference_update(self._put(self._document(item)) for item in items if self._keeps(item))

    def end_list(self) -> None:
        """Remove the objects that the finished list did not name."""
        gone, self._unlisted = self._unlisted, set()
        self.drop(gone)

    def put(self, item: bytes) -> None:
        """Store an object that the watch reports as added or modified, or remove it if `_keeps` now rejects it."""
        if self._keeps(item):
            self._put(self._document(item))
            self._informers.changed()
        elif self.names:
            self.delete(item)

    def delete(self, item: bytes) -> None:
        """Remove an object that the watch reports as deleted."""
        name = namespace_and_name(self._document(item))
        if name in self.names or not self._watch.only_with:
            self.drop([name])

    def _keeps(self, item: bytes | msgspec.Raw) -> bool:
        """Return whether the object's JSON contains the watch's `only_with` text, or that text is empty."""
        text = self._watch.only_with
        return not text or text.encode() in bytes(item)

    def is_behind(self, name: NamespacedName) -> bool:
        """Decide whether the state has a version of the object that the watch has not delivered yet."""
        return name in self._ahead

    def put_fresh(self, item: bytes) -> None:
        """Store a node from the reply to a direct request, unless the state has that version or a later one."""
        document = self._document(item)
        name, version = namespace_and_name(document), _version(document)
        known = self._informers.state.nodes.get(name[1])
        if known and version > _number(known.resource_version):
            self._informers.writer.put(self._kind, document)
            self._ahead[name] = (version, time.monotonic())

    def drop(self, names: Iterable[NamespacedName]) -> None:
        """Remove the named objects from the state."""
        for name in list(names):
            self.names.discard(name)
            self._ahead.pop(name, None)
            self._informers.writer.delete(self._kind, name)
        self._informers.changed()

    def _put(self, document: Document) -> NamespacedName:
        """Store one object unless a newer version was read directly, and return its name. Log an unreadable object."""
        if self._ahead and (name := namespace_and_name(document)) in self._ahead:
            if _version(document) < self._ahead[name][0]:
                return name
            del self._ahead[name]
        try:
            name = self._informers.writer.put(self._kind, document)
        except InputError as error:
            name = namespace_and_name(document)
            log.warning(
                "unreadable object skipped", kind=document.kind, name="/".join(filter(None, name)), error=str(error)
            )
        self.names.add(name)
        return name

    def _document(self, item: bytes | msgspec.Raw) -> Document:
        return Document.of_api(item, self._kind.resource.api_version, self._kind.resource.kind)

    def _failed(self, error: ClusterError) -> None:
        """Handle a failed list or watch: treat an optional kind as absent, or else log or raise the error."""
        if self._watch.only_with and not self.is_absent and isinstance(error, ForbiddenError):
            log.warning("cannot list pods, so detached pods are not put back into their ReplicaSets", error=str(error))
        self.is_absent = self._watch.is_optional and (
            self.is_absent or isinstance(error, ForbiddenError | NotFoundError)
        )
        if self.is_absent:  # the reflector keeps trying, in case it is installed later
            self.drop(self.names)
        elif self._informers.retries:
            log.warning("watch failed", resource=str(self._kind.resource), error=str(error))
            self._informers.on_error(ClusterError(f"cannot watch {self._kind.resource}: {error}"))
        else:
            raise error


def _number(version: str) -> int:
    """Return a resourceVersion as a number, or 0 if it is not numeric."""
    return int(version) if version.isdecimal() else 0


def _version(document: Document) -> int:
    """Return the object's resourceVersion as a number, or 0 if it is not numeric."""
    return _number(document.typed(wire.Object).metadata.resource_version)


def _names_of_kind(informers: dict[Watch, _Informer], kind: str) -> set[NamespacedName]:
    """Return the names of the objects of one kind that these informers hold."""
    names: set[NamespacedName] = set()
    for watch, informer in informers.items():
        if watch.kind == kind:
            names |= informer.names
    return names


class Informers:
    """The set of running watches. Each is a task of `group`. Without `retries`, the first failure ends them all."""

    def __init__(
        self, client: Client, state: ClusterState, group: asyncio.TaskGroup, *, period: int, retries: bool = True
    ) -> None:
        self.client, self.state, self.group, self.period, self.retries = client, state, group, period, retries
        self.writer = StateWriter(state)
        self.on_change: Callable[[], None] = lambda: None
        self.on_error: Callable[[ClusterError], None] = lambda error: None  # for a failure that is retried
        self.also_needed: list[Reflector] = []  # other watches that must be in sync before any decision
        self._running: dict[Watch, _Informer] = {}
        self._gives_way_until = 0.0

    def give_way(self) -> None:
        """Slow down any running list for a moment, so that admission reviews are answered quickly.

        At full speed, a list takes every second turn of the event loop, and the reviews pile up.
        """
        self._gives_way_until = time.monotonic() + _GIVE_WAY_FOR

    def rest(self) -> float:
        """Return for how many seconds a list should pause between its steps."""
        return _REST if time.monotonic() < self._gives_way_until else 0

    def follow(self, watches: Iterable[Watch], *, afresh: bool = False) -> None:
        """Run exactly these watches from now on. With `afresh`, also restart the watches that run already.

        A new watch inherits the objects of the watches that it replaces, until its own list shows which still exist.
        """
        wanted = merged(watches)
        ended = {}
        for watch in list(self._running):
            if afresh or watch not in wanted:
                ended[watch] = self._running.pop(watch)

        for watch in wanted - self._running.keys():
            inherited = _names_of_kind(ended, watch.kind)
            if watch.namespace is not None:
                inherited = {name for name in inherited if name[0] == watch.namespace}
            self._running[watch] = _Informer(watch, self, inherited)
        # For these kinds, an object that is missing from the state does not exist.
        self.state.watched = {
            watch.kind for watch in wanted if not (watch.namespace or watch.fields or watch.is_optional)
        }

        for watch, informer in ended.items():
            informer.task.cancel()
            informer.drop(informer.names - _names_of_kind(self._running, watch.kind))

    def changed(self) -> None:
        """Apply the buffered changes to the state, and call `on_change`."""
        self.writer.flush()
        self.on_change()

    @property
    def stale(self) -> list[str]:
        """The resources whose watch is out of sync. Nothing is decided while this list has entries."""
        reflectors = [informer.reflector for informer in self._running.values() if not informer.is_absent]
        reflectors += self.also_needed
        return sorted({str(reflector.resource) for reflector in reflectors if not reflector.synced})

    async def wait_synced(self) -> None:
        """Wait until every watch is in sync."""
        # Poll, because a new policy may stop a watch, and waiting on that watch would never end.
        while self.stale:
            await asyncio.sleep(0.02)

    def stop(self) -> None:
        """Cancel every watch. The objects stay in the state."""
        for informer in self._running.values():
            informer.task.cancel()

    def saw_node(self, reply: bytes) -> None:
        """Store a node from the reply to a direct request, without waiting for the watch."""
        self._running[NODES].put_fresh(reply)

    async def watch_delivers(self, node: str, *, within: float) -> bool:
        """Wait until the watch has delivered the node as `saw_node` stored it. Return False if the time runs out.

        The state then also has every earlier write to any other node.
        """
        deadline = time.monotonic() + within
        while self.stale or self._running[NODES].is_behind(("", node)):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.002)
        return True
