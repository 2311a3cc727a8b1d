"""Watch the Policy objects, and merge them with the policy files.

Every replica does this, because the webhook needs the policy too. Only the leader writes the objects' status.
"""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Iterator

from taintwise.controller.logs import log
from taintwise.controller.options import RULE_SECTIONS, Options
from taintwise.controller.policies.acceptance import Acceptance, PolicyCandidate, PolicyVersion, accept
from taintwise.controller.policies.objects import POLICIES, PolicyObject, PolicyObjectStatus
from taintwise.kube.client import Client
from taintwise.kube.errors import ConflictError, NotFoundError
from taintwise.kube.watch import ObjectCache, Reflector
from taintwise.model.errors import ClusterError
from taintwise.model.policy import Policy

_LOOK_EVERY = 0.2
_REPEAT_AFTER = 60  # seconds before the same status is written again, so two installations do not fight over it
_RETRY_AFTER = 5
_INSTALL_IT = "the CRD policies.taintwise.dev is not installed: run `taintwise export crd | kubectl apply -f -`"


class PolicyWatch:
    """Keeps the merged policy current. Run `reflector` as a task.

    `on_change` gets the merged policy after the first full list, and then whenever the merged policy changes.
    """

    def __init__(self, client: Client, options: Options, files: Policy, on_change: Callable[[Policy], None]) -> None:
        self._cache = ObjectCache(self._read, self._merge)
        self.reflector = Reflector(client, POLICIES, self._cache, period=options.watch_timeout, on_error=self._failed)
        self.listed = asyncio.Event()
        self.rejections: dict[str, str] = {}
        self.on_error: Callable[[ClusterError], None] = lambda error: log.warning(
            "watch failed", resource=str(POLICIES), error=str(error)
        )
        self._client, self._files, self._on_change = client, files, on_change
        self._withheld = [section for section in RULE_SECTIONS if section not in options.policy_sections]
        self._by_uid: dict[str, PolicyVersion] = {}  # the versions in force here; the status may lag behind
        self._acceptance: Acceptance | None = None

    def _read(self, item: bytes) -> tuple[str, PolicyObject]:
        """Decode one Policy object from the watch, and return its name and the object."""
        policy_object = PolicyObject(item, self._withheld)
        return policy_object.metadata.name, policy_object

    def set_files(self, files: Policy) -> None:
        """Use a new policy from the files, and merge again."""
        self._files = files
        if self.listed.is_set():
            self._merge()

    def statuses(self, stale: Collection[str]) -> Iterator[tuple[PolicyObject, PolicyObjectStatus]]:
        """Yield each Policy object with the status that it should have."""
        if acceptance := self._acceptance:
            for name, policy_object in sorted(self._cache.by_name.items()):
                yield (
                    policy_object,
                    policy_object.due_status(acceptance.in_force.get(name), acceptance.clashes.get(name, ""), stale),
                )

    async def write_statuses(self, stale: Callable[[], Collection[str]]) -> None:
        """Keep each object's status current, until cancelled."""
        # By UID: the last status that this process wrote, and when the same status may be written again.
        written: dict[str, tuple[PolicyObjectStatus, float]] = {}
        while True:
            wanted = list(self.statuses(stale())) if self.reflector.synced else []
            existing_uids = {policy_object.metadata.uid for policy_object, _ in wanted}
            written = {uid: entry for uid, entry in written.items() if uid in existing_uids}
            for policy_object, status in wanted:
                if status == policy_object.status:
                    continue
                uid = policy_object.metadata.uid
                last_status, repeat_at = written.get(uid, (status, -math.inf))
                if _gist(status) != _gist(last_status) or time.monotonic() > repeat_at:
                    started = time.monotonic()
                    delay = await self._write(policy_object, status)
                    written[uid] = status, started + delay
            await asyncio.sleep(_LOOK_EVERY)

    async def _write(self, policy: PolicyObject, status: PolicyObjectStatus) -> float:
        """Write the object's status. Return how many seconds to wait before the same status is written again."""
        body = {"metadata": {"resourceVersion": policy.metadata.resource_version}, "status": status}
        try:
            await self._client.patch(POLICIES, policy.metadata.name, body, subresource="status")
        except (ConflictError, NotFoundError):
            return 0
        except ClusterError as error:
            log.warning("cannot write the policy's status", policy=policy.metadata.name, error=str(error))
            return _RETRY_AFTER
        return _REPEAT_AFTER

    def _merge(self) -> None:
        """Choose the versions that run, log what has changed, and call `on_change` if the merged policy is new."""
        self.listed.set()
        objects = sorted(self._cache.by_name.values(), key=_oldest_first)
        previous = self._acceptance
        acceptance = accept(self._files, [self._candidate(policy_object) for policy_object in objects])
        self._acceptance = acceptance
        by_uid = {self._cache.by_name[name].metadata.uid: version for name, version in acceptance.in_force.items()}

        rejections = {}
        for policy_object in objects:
            metadata = policy_object.metadata
            _, fault_message = policy_object.fault
            if cause := acceptance.clashes.get(metadata.name) or fault_message:
                rejections[metadata.name] = cause
                if cause != self.rejections.get(metadata.name):
                    log.error("policy rejected", policy=metadata.name, generation=metadata.generation, error=cause)
            elif by_uid[metadata.uid] != self._by_uid.get(metadata.uid):
                log.info("policy accepted", policy=metadata.name, generation=metadata.generation)
        self._by_uid = by_uid
        self.rejections = rejections
        if previous is None or acceptance.policy != previous.policy:
            self._on_change(acceptance.policy)

    def _candidate(self, policy_object: PolicyObject) -> PolicyCandidate:
        """Return the object's latest version and its last good version."""
        # Once the leader has written a status for this generation, the status decides, so that all replicas agree.
        last_good = policy_object.recorded
        if not policy_object.is_judged:
            last_good = self._by_uid.get(policy_object.metadata.uid, last_good)
        return PolicyCandidate(policy_object.metadata.name, policy_object.latest, last_good)

    def _failed(self, error: ClusterError) -> None:
        """Pass a watch error to `on_error`. A "not found" error becomes advice to install the CRD."""
        self.on_error(ClusterError(_INSTALL_IT) if isinstance(error, NotFoundError) else error)


def _oldest_first(policy_object: PolicyObject) -> tuple[str, str]:
    return policy_object.metadata.creation_timestamp, policy_object.metadata.name


def _gist(status: PolicyObjectStatus) -> object:
    """Return what a status says without its timestamps, for comparing two statuses."""
    return status.observed_generation, [(condition.status, condition.message) for condition in status.conditions]


async def read_policies(client: Client, options: Options, files: Policy) -> tuple[Policy, dict[str, str]]:
    """List the Policy objects once. Return the merged policy, and why each rejected object is rejected."""

    def give_up(error: ClusterError) -> None:
        """Raise the watch's error, so that the list is not retried."""
        raise error

    merged_policies: list[Policy] = []
    watch = PolicyWatch(client, options, files, merged_policies.append)
    watch.on_error = give_up
    async with asyncio.TaskGroup() as group:
        task = group.create_task(watch.reflector.run())
        await watch.listed.wait()
        task.cancel()
    return merged_policies[-1], watch.rejections
