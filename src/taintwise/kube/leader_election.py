"""One leader among several processes, on a Lease.

No two clocks are compared. A standby takes over once the Lease has not changed for its duration, by the standby's
own clock. The leader stops at a shorter deadline, counted from before it sent its last good renewal.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from taintwise.kube.client import Client
from taintwise.kube.errors import ApiError, ConflictError, NotLeaderError
from taintwise.kube.identity import new_identity
from taintwise.kube.lease import Lease, read_lease, write_lease
from taintwise.model.errors import ClusterError
from taintwise.model.units import timestamp

T = TypeVar("T")

_MISCONFIGURED = (400, 401, 403, 404, 422)


class Election:
    """From its creation, `client` refuses to write unless this process leads. RBAC: get, create and update."""

    def __init__(
        self,
        client: Client,
        name: str,
        namespace: str,
        *,
        identity: str | None = None,
        duration: int = 15,
        renew_deadline: float = 10,
        retry_period: float = 2,
        on_error: Callable[[ClusterError], None] = lambda _: None,
    ) -> None:
        if not 0 < retry_period < renew_deadline < duration:
            raise ValueError("an election needs 0 < retry_period < renew_deadline < duration")
        self.identity = identity or new_identity()
        self._client = client
        self._name = name
        self._namespace = namespace
        self._duration = duration
        self._renew_deadline = renew_deadline
        self._retry_period = retry_period
        self._on_error = on_error
        self._leads_until = -math.inf
        self._seen: dict[str, Any] = {}
        self._seen_at = -math.inf
        client.may_write = self.may_write

    @property
    def holder(self) -> str:
        """Who held the Lease when we last looked, or ""."""
        return self._seen.get("holderIdentity") or ""

    def may_write(self) -> bool:
        """Needs no turn of the event loop, so it is right even just after the process was frozen."""
        return time.monotonic() < self._leads_until

    async def lead(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Wait for the Lease, run `work()`, and release the Lease however that ends, cancellation included.

        If the Lease is lost, the work is cancelled and `NotLeaderError` raised. Call again to stand anew.
        """
        tasks: list[asyncio.Task[Any]] = []
        try:
            await self._acquire()
            working = asyncio.create_task(work())
            tasks = [working, keeping := asyncio.create_task(self._keep())]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                return working.result()
            keeping.result()
            raise NotLeaderError(f"lost the Lease {self._namespace}/{self._name}")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._release()

    async def _acquire(self) -> None:
        first = True
        while True:
            try:
                if until := await self._claim(self._renew_deadline):
                    self._leads_until = until
                    return
            except ClusterError as error:
                # Waiting cannot mend these. Later on they can pass: a starting API server refuses for a moment.
                if first and isinstance(error, ApiError) and error.status in _MISCONFIGURED:
                    raise
                self._on_error(error)
            first = False
            await asyncio.sleep(self._retry_period)

    async def _keep(self) -> None:
        """Renew until the Lease is lost. A deadline once missed is final, since another may have led meanwhile."""
        while self.holder == self.identity:
            await asyncio.sleep(min(self._retry_period, self._leads_until - time.monotonic()))
            if not self.may_write():
                break
            try:
                # Half of the deadline at most, so that one dead connection leaves time for another try.
                until = await self._claim(min(self._leads_until - time.monotonic(), self._renew_deadline / 2))
            except ClusterError as error:
                self._on_error(error)
            else:
                if until and self.may_write():
                    self._leads_until = until
        self._leads_until = -math.inf

    async def _claim(self, timeout: float) -> float | None:
        """Take or renew the Lease if we may, and return until when we lead."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                lease = await self._read()
                if self._held_by_another():
                    return None
                await self._write(lease, self._our_term())
        except ConflictError:
            return None
        except TimeoutError:
            raise ClusterError(f"the API server did not answer in time for the Lease {self._name}") from None
        return started + self._renew_deadline

    async def _release(self) -> None:
        """Spare the successor its wait. If this fails, the Lease expires all the same."""
        self._leads_until = -math.inf
        if self.holder != self.identity:
            return
        with contextlib.suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(self._retry_period * 2):
                # A renewal that was cancelled in flight may still land, and conflict.
                while (lease := await self._read()) and self.holder == self.identity:
                    with contextlib.suppress(ConflictError):
                        await self._write(lease, {"holderIdentity": ""})
                        return

    def _held_by_another(self) -> bool:
        expires = self._seen_at + self._seen.get("leaseDurationSeconds", self._duration)
        return self.holder not in ("", self.identity) and time.monotonic() < expires

    def _our_term(self) -> dict[str, Any]:
        now = timestamp(time.time(), "microseconds")
        term = {"holderIdentity": self.identity, "leaseDurationSeconds": self._duration, "renewTime": now}
        if self.holder == self.identity:
            return term
        return term | {"acquireTime": now, "leaseTransitions": self._seen.get("leaseTransitions", -1) + 1}

    async def _read(self) -> Lease:
        """A deleted Lease leaves what we saw in force: its holder does not know yet, and still leads."""
        lease = await read_lease(self._client, self._namespace, self._name)
        return lease and self._observe(lease)

    async def _write(self, lease: Lease, changes: dict[str, Any]) -> None:
        changed = lease | {"spec": self._seen | changes}
        self._observe(await write_lease(self._client, self._namespace, self._name, changed))

    def _observe(self, lease: Lease) -> Lease:
        if (spec := lease.get("spec", {})) != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        return lease
