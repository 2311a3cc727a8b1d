"""Rule `forbidden-toleration`: a workload tolerates a taint that the policy's `restrict` reserves for others.

For example, the policy allows only the namespace `ml` to tolerate `gpu=true:NoSchedule`, and a Deployment in `shop` has
a toleration with `operator: Exists` and no key.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.commands.check.causes import toleration_cause
from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.model.findings import RESTRICT_RULE, Severity
from taintwise.model.frozen import EMPTY
from taintwise.model.workloads import Workload
from taintwise.scheduling.tolerations import matches_some
from taintwise.state.cluster import ClusterState
from taintwise.state.inject_and_restrict import forbidden_tolerations


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each `restrict` entry that the workload breaks."""
    if not state.policy.restrict:
        return
    # A pod from a cluster already has the tolerations that admission added. Its author did not ask for those.
    exempt = state.admission_chain.tolerations_added_to(workload) if workload.is_admitted else ()
    # Whoever writes a workload also chooses its role annotation, so the webhook does not count it.
    role = state.role(replace(workload, annotations=EMPTY) if workload.annotations else workload)
    tolerations = workload.template.shape.tolerations
    for forbidden in forbidden_tolerations(state.policy.restrict, workload, role, exempt):
        taint = forbidden.entry.taint
        message = (
            f"The policy does not allow this workload to tolerate {taint}, but the toleration "
            f"{tolerations[forbidden.position]} matches that taint."
        )
        hint = "Remove or narrow the toleration, or add the workload to `allow` in the policy's `restrict` entry."
        causes = set()
        for toleration in tolerations:
            if toleration not in exempt and matches_some(toleration, taint):
                causes.add(f"{taint} by {toleration_cause(toleration)}")
        place = workload.place("tolerations", forbidden.position)
        yield Diagnostic(Severity.ERROR, place, message, hint, causes=tuple(sorted(causes)))


RULE = Rule(
    name=RESTRICT_RULE,
    severity="error",
    summary="A workload tolerates a taint, and the policy's `restrict` section does not allow that.",
    on_workload=_check_workload,
)
