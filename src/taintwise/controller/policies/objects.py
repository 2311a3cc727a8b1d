"""Read a Policy object from the API server, and compute the status that the object should have."""

import time
from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec import Struct

from taintwise.controller.policies.acceptance import PolicyVersion, partial
from taintwise.formats.documents import Document
from taintwise.kube.resources import Resource
from taintwise.model.errors import InputError
from taintwise.model.policy import POLICY_GROUP, POLICY_VERSION
from taintwise.model.units import timestamp
from taintwise.policy.reading import merge_policies, policy_manifest
from taintwise.reconcile import conflicts

POLICIES = Resource(POLICY_GROUP, POLICY_VERSION.partition("/")[2], "policies", "Policy", namespaced=False)
_LONGEST_MESSAGE = 1000


class _Wire(Struct, frozen=True, rename="camel"):
    """The base of the classes that mirror the object's JSON, whose keys are camelCase."""


class Metadata(_Wire, frozen=True):
    """The fields of a Policy object's metadata that taintwise reads."""

    name: str
    uid: str
    generation: int
    resource_version: str
    creation_timestamp: str


class Condition(_Wire, frozen=True):
    """One entry of `status.conditions`."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""


class InForce(_Wire, frozen=True):
    """The version that runs, stored in the status so that it survives a restart. `sections` is the policy as JSON."""

    generation: int
    sections: str
    partial: bool = False


class PolicyObjectStatus(_Wire, frozen=True):
    """The `status` of a Policy object, which the leader writes."""

    observed_generation: int = -1
    conditions: tuple[Condition, ...] = ()
    in_force: InForce | None = None


class _Object(_Wire, frozen=True):
    """The metadata and the status of a Policy object. `_version` parses the policy itself."""

    metadata: Metadata
    status: PolicyObjectStatus = PolicyObjectStatus()


class PolicyObject:
    """One Policy object, with its latest version and the version that its status records as in force.

    `withheld` are the sections that `--policy-sections` forbids in Policy objects.
    """

    def __init__(self, item: bytes, withheld: Collection[str]) -> None:
        read = msgspec.json.decode(item, type=_Object)
        self.metadata, self.status = read.metadata, read.status
        self.latest: PolicyVersion | None = None
        self.recorded: PolicyVersion | None = None
        self.fault = ("", "")  # if the latest version is unusable, the reason and the message for its conditions
        try:
            latest = _version(self.metadata.generation, item)
        except InputError as error:
            self.fault = ("Invalid", f"{error.cause.rstrip('.')}.")
        else:
            if section := _first_used(latest, withheld):
                self.fault = ("SectionNotAllowed", f"The controller's --policy-sections does not allow `{section}`.")
            else:
                self.latest = latest
        if stored := self.status.in_force:
            with suppress(InputError):  # a newer taintwise may have written the stored version
                version = _version(stored.generation, stored.sections.encode())
                self.recorded = partial(version) if stored.partial or _first_used(version, withheld) else version

    @property
    def is_judged(self) -> bool:
        """Whether the leader has written a status for the object's current generation."""
        return self.status.observed_generation == self.metadata.generation

    def due_status(self, in_force: PolicyVersion | None, clash: str, stale: Collection[str]) -> PolicyObjectStatus:
        """Return the status that the object should have.

        `in_force` is the version that runs, `clash` is any conflict with another policy, and `stale` lists the
        resources whose watch is out of sync.
        """
        reason, message = ("Conflict", clash) if clash else self.fault
        if reason:
            message = f"{message[:_LONGEST_MESSAGE]} {_what_runs(in_force)}"
            # Flux gives up on a Stalled object, where it would wait for one that is only not Ready.
            verdicts = [
                ("Accepted", False, reason, message),
                ("Ready", False, reason, message),
                ("Stalled", True, reason, message),
            ]
        else:
            assert in_force is not None
            warnings = " ".join(conflicts.warnings(in_force.policy))[:_LONGEST_MESSAGE]
            waiting = f"The controller is waiting for these watches to sync: {', '.join(stale)}."
            verdicts = [
                ("Accepted", True, "Accepted", warnings),
                ("Ready", False, "Syncing", waiting) if stale else ("Ready", True, "InForce", _what_runs(in_force)),
            ]
        stored = None
        if in_force:
            sections = msgspec.json.encode(policy_manifest(in_force.policy)).decode()
            stored = InForce(in_force.generation, sections, in_force.is_partial)
        conditions = tuple(self._condition(*verdict) for verdict in verdicts)
        return PolicyObjectStatus(self.metadata.generation, conditions, stored)

    def _condition(self, kind: str, holds: bool, reason: str, message: str) -> Condition:
        """Build a status condition of type `kind`, whose status is True if `holds` is true.

        The condition keeps its lastTransitionTime if its status has not changed.
        """
        since = timestamp(time.time())
        for existing in self.status.conditions:
            if (existing.type, existing.status) == (kind, str(holds)):
                since = existing.last_transition_time
                break
        return Condition(kind, str(holds), reason, message, self.metadata.generation, since)


def _version(generation: int, json: bytes) -> PolicyVersion:
    """Parse a policy from JSON. Raises InputError if the policy is invalid."""
    document = Document.of_api(json, POLICIES.api_version, POLICIES.kind)
    if not isinstance(document.data, dict):
        raise InputError("not a policy")
    return PolicyVersion(generation, merge_policies([document]).policy)


def _first_used(version: PolicyVersion, sections: Collection[str]) -> str:
    """Return the first of these sections that the policy uses, or an empty string."""
    for section in sections:
        if getattr(version.policy, section):
            return section
    return ""


def _what_runs(version: PolicyVersion | None) -> str:
    """Return a sentence that says which part of the object is in force."""
    if version is None:
        return "No part of this policy is in force."
    if version.is_partial:
        return f"Only the `limits` and `paused` of generation {version.generation} are in force."
    return f"Generation {version.generation} is in force."
