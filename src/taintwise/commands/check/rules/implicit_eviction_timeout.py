"""Rule `implicit-eviction-timeout`: an important workload relies on the default timeout to leave a failed node.

For example, a `critical` Deployment has no toleration for `node.kubernetes.io/unreachable`. Admission adds a toleration
with 300 seconds, so the pod stays on a dead node for five minutes before it is replaced.
"""

from collections.abc import Iterator

from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.model.findings import Severity
from taintwise.model.workloads import Role, Workload
from taintwise.state.cluster import ClusterState


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a note if a `critical` or `bootstrap` workload gets the cluster's default tolerations."""
    if state.role(workload) not in (Role.CRITICAL, Role.BOOTSTRAP) or not workload.is_replaceable:
        return
    if workload.place("tolerations").path in workload.origin.unknown_fields:
        return
    # In a pod from a cluster, a toleration that equals the default is assumed to come from admission.
    written = () if workload.is_admitted else workload.template.shape.tolerations
    admitted = state.admitted(workload).shape.tolerations
    defaults = state.admission_chain.admission.defaults
    if relied_on := [entry for entry in defaults if entry in admitted and entry not in written]:
        message = f"If its node fails, the pod is evicted only after {relied_on[0].seconds} s, the cluster's default."
        keys = " and ".join(entry.key for entry in relied_on)
        hint = (
            f"To choose the delay, tolerate {keys} with the effect NoExecute and a tolerationSeconds value. "
            "`taintwise fix --toleration-seconds N` makes this change."
        )
        yield Diagnostic(Severity.NOTE, workload.place("tolerations"), message, hint)


RULE = Rule(
    name="implicit-eviction-timeout",
    severity="note",
    summary="A `critical` or `bootstrap` workload does not say how long its pods stay on a failed node.",
    on_workload=_check_workload,
)
