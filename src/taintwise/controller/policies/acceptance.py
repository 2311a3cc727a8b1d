"""Choose which version of each Policy object runs.

If two policies conflict, the policy that is running already stays in force, and the newer change is rejected.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from taintwise.controller.policies.merging import clash, merged, restraints
from taintwise.model.policy import Policy

FILES = "the policy files"  # cannot clash with an object's name, which has no spaces


class PolicyVersion(Struct, frozen=True):
    """One generation of a Policy object."""

    generation: int
    policy: Policy
    is_partial: bool = False  # `policy` has only the `limits` and `paused` of that generation


class PolicyCandidate(Struct, frozen=True):
    """The versions of one Policy object that could run."""

    name: str
    latest: PolicyVersion | None  # None if the latest generation is invalid
    last_good: PolicyVersion | None


class Acceptance(Struct, frozen=True):
    """The merged policy, and the version of each object that is part of it."""

    policy: Policy
    in_force: Mapping[str, PolicyVersion]
    clashes: Mapping[str, str]  # by object name, the conflict that keeps its latest version out


def accept(files: Policy, candidates: Sequence[PolicyCandidate]) -> Acceptance:
    """Choose the versions that can run together. `candidates` must be oldest first. The files always run.

    `files` is the policy from the policy files. Each candidate is one Policy object in the cluster.
    """
    # Start from what ran before. A version that now conflicts keeps only its limits and its pause.
    running = {FILES: PolicyVersion(0, files)}
    for candidate in candidates:
        if version := candidate.last_good:
            has_clash = _clash_with(running, candidate.name, version)
            running[candidate.name] = partial(version) if has_clash else version

    # Try all the latest versions at once. When two policies swap rules, neither edit fits without the other.
    waiting = {candidate.name: candidate.latest for candidate in candidates if candidate.latest}
    together = running | waiting
    if not any(_clash_with(together, name, version) for name, version in waiting.items()):
        running = together
        waiting = {}
    # Otherwise accept them one by one. Each accepted version may make room for another.
    while name := _first_without_clash(running, waiting):
        running[name] = waiting.pop(name)

    in_force = {candidate.name: running[candidate.name] for candidate in candidates if candidate.name in running}
    policy = merged({FILES: files} | {name: version.policy for name, version in in_force.items()})
    clashes = {name: _clash_with(running, name, version) for name, version in waiting.items()}
    return Acceptance(policy, in_force, clashes)


def _first_without_clash(running: Mapping[str, PolicyVersion], waiting: Mapping[str, PolicyVersion]) -> str | None:
    """Return the name of the first waiting version that can join the running versions."""
    for name, version in waiting.items():
        if not _clash_with(running, name, version):
            return name
    return None


def partial(version: PolicyVersion) -> PolicyVersion:
    """Reduce a version that cannot run to its `limits` and `paused`. Losing those would allow more disruption."""
    return PolicyVersion(version.generation, restraints(version.policy), is_partial=True)


def _clash_with(running: Mapping[str, PolicyVersion], name: str, version: PolicyVersion) -> str:
    """Return why this version conflicts with another running policy, or an empty string if it does not."""
    for other, other_version in running.items():
        if other != name and (cause := clash(other_version.policy, version.policy)):
            source = FILES if other == FILES else f"policy {other}"
            return f"This policy conflicts with {source}. {cause}"
    return ""
