"""Merges the findings of a workload that may run in any of several clusters, because nothing says in which.

Such a workload is checked in each of those clusters. A problem is certain only if every one of them has the problem.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

from msgspec.structs import replace

from taintwise.model.cluster import Cluster
from taintwise.model.findings import Finding, Severity
from taintwise.model.policy import POLICY_GROUP
from taintwise.model.text import named
from taintwise.model.workloads import Workload

_HINT = "List each cluster's files under `clusters` in the policy. `taintwise init` writes a draft."
_POLICY = "the policy"


class UnassignedFindings:
    """Collects the findings of *unassigned* workloads, for which the input does not say in which cluster they run."""

    def __init__(self, clusters: Iterable[Cluster]) -> None:
        self._possible_clusters: dict[object, set[str]] = defaultdict(set)
        self._findings: dict[tuple[object, object], list[Finding]] = defaultdict(list)
        for cluster in clusters:
            if cluster.is_guessed:
                # A policy's gate may be meant for only one of the clusters that taintwise told apart.
                self._possible_clusters[_POLICY].add(cluster.name)
            if cluster.unassigned:
                for workload in filter(cluster.is_unassigned, cluster.workloads):
                    self._possible_clusters[_identity(workload)].add(cluster.name)

    def take(self, cluster: Cluster, finding: Finding) -> bool:
        """Store the finding for `merged` and return True, if its object might belong to another cluster.

        Otherwise return False: the caller then reports the finding itself.
        """
        subject: object
        if finding.workload and cluster.is_unassigned(finding.workload):
            subject = _identity(finding.workload)
        elif cluster.is_guessed and (finding.object.group, finding.object.kind) == (POLICY_GROUP, "Policy"):
            subject = _POLICY
        else:
            return False
        self._findings[subject, (finding.rule, finding.object)].append(finding)
        return True

    def merged(self, merge: Callable[[Finding, Finding], Finding]) -> Iterator[Finding]:
        """Yield one finding for each object and rule. It is at most a warning unless every cluster has it."""
        for (subject, _), findings in self._findings.items():
            mildest_first = sorted(findings, key=lambda finding: -finding.severity.rank)
            finding = reduce(merge, mildest_first)
            if others := sorted(self._possible_clusters[subject] - set(finding.clusters)):
                message = (
                    f"{finding.message} This was found in {named('cluster', finding.clusters)}, but not in "
                    f"{named('cluster', others)}. taintwise cannot tell which cluster the object belongs to."
                )
                severity = Severity.WARNING if finding.severity is Severity.ERROR else finding.severity
                finding = replace(finding, severity=severity, message=message, hint=f"{finding.hint} {_HINT}".lstrip())
            yield finding


def _identity(workload: Workload) -> object:
    """Return a key that identifies the workload, and that is equal for its copies in every cluster."""
    origin = workload.origin
    return workload.ref, workload.component, origin.root, origin.file, origin.line, origin.release
