"""Rule `missing-toleration`: a workload selects nodes that are probably tainted, and does not tolerate their taint.

For example, a release sets `nodeSelector: {kubernetes.io/arch: arm64}` and no tolerations, and the other releases with
that selector all tolerate `kubernetes.io/arch=arm64:NoSchedule`. The rule runs only if the input has no nodes or pools.
Otherwise `unschedulable` and `agent-gap` give the exact answer.
"""

from collections import defaultdict
from collections.abc import Iterator

from taintwise.catalog.taints import CONTROL_PLANE_KEYS, TaintClass, class_of_key
from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.commands.check.toleration_users import Label, TolerationUser, toleration_users
from taintwise.model.findings import Severity
from taintwise.model.taints import EXISTS, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, Toleration
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.scheduling.tolerations import matches_some
from taintwise.state.cluster import ClusterState

_AKS_SPOT = Taint("kubernetes.azure.com/scalesetpriority", "spot", NO_SCHEDULE)
# Public charts tolerate these by default, so their tolerations say nothing about the user's own nodes.
_ORDINARY_LABELS = (("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64"))
_FEWEST_WITNESSES = 2


def _check_cluster(state: ClusterState) -> Iterator[tuple[Workload | ObjectRef, Diagnostic]]:
    """Yield a warning for each workload or release that lacks the toleration that goes with its node selector."""
    if state.has_nodes:
        return
    users_by_label: dict[Label, list[TolerationUser]] = defaultdict(list)
    for user in state.cached(toleration_users):
        for label in user.labels:
            if label not in _ORDINARY_LABELS and label[0] not in CONTROL_PLANE_KEYS:
                users_by_label[label].append(user)
    for label, users in users_by_label.items():
        for toleration, evidence in _expected_tolerations(label, users):
            for user in users:
                if not (_has_toleration(user, toleration) or _is_meant_for_other_nodes(user, toleration)):
                    message = (
                        f"The pods select {Taint(*label)}, but do not tolerate the taint that those nodes probably "
                        f"have. {evidence}"
                    )
                    hint = f"Add the toleration {toleration}. Without it, the pods may stay Pending."
                    causes = (f"{toleration.key} for label {Taint(*label)}",)
                    yield user.subject, Diagnostic(Severity.WARNING, user.place, message, hint, causes=causes)


def _expected_tolerations(label: Label, users: list[TolerationUser]) -> Iterator[tuple[Toleration, str]]:
    """Yield each toleration that pods with this node label need, with a sentence that gives the evidence."""
    if label == (_AKS_SPOT.key, _AKS_SPOT.value):
        yield Toleration.of(_AKS_SPOT), f"AKS gives every Spot node the taint {_AKS_SPOT}."
        return
    sources_by_key: dict[str, set[str]] = defaultdict(set)
    example_by_key: dict[str, Toleration] = {}
    for user in users:
        for toleration in user.effective:
            if _goes_with(toleration, label):
                sources_by_key[toleration.key].add(user.source)
                example_by_key.setdefault(toleration.key, toleration)
    for key, toleration in example_by_key.items():
        witnesses = len(sources_by_key[key])
        exceptions = {user.source for user in users if not _has_toleration(user, toleration)}
        # If many do without the toleration, then only some nodes with this label can be tainted.
        if witnesses >= _FEWEST_WITNESSES * max(len(exceptions), 1):
            yield toleration, f"{witnesses} workloads or Helm releases with the same selector tolerate {key}."


def _goes_with(toleration: Toleration, label: Label) -> bool:
    """Return whether a toleration is for the nodes with this label, as `dedicated=kafka` is for `pool=kafka`."""
    key, value = label
    if toleration.effect == PREFER_NO_SCHEDULE:
        return False
    if toleration.key == key:
        return toleration.operator == EXISTS or toleration.value == value
    return value not in ("", "true", "false") and value in (toleration.value, toleration.key)


def _has_toleration(user: TolerationUser, expected: Toleration) -> bool:
    """Return whether the pods tolerate a taint with the expected key and value, or may get such a toleration."""
    if isinstance(user.subject, Workload) and user.subject.origin.may_be_overridden:
        return True  # values that are not in the input, such as those in a Secret, may add the toleration
    # The admission plugin ExtendedResourceToleration adds a toleration for a requested resource, such as a GPU.
    if isinstance(user.subject, Workload) and expected.key in user.subject.template.shape.requests:
        return True
    return any(matches_some(toleration, Taint(expected.key, expected.value)) for toleration in user.effective)


def _is_meant_for_other_nodes(user: TolerationUser, expected: Toleration) -> bool:
    """Return whether the pods tolerate another permanent taint, which nodes with the same label may have instead.

    For example, the arm64 nodes of one cluster have the taint `kubernetes.io/arch`, and those of a second cluster have
    the taint `example.com/applications`.
    """
    if expected.key == _AKS_SPOT.key:
        return False
    for toleration in user.effective:
        if toleration.key not in ("", expected.key) and class_of_key(toleration.key) is TaintClass.LASTING:
            return True
    return False


RULE = Rule(
    name="missing-toleration",
    severity="warning",
    summary="A workload selects the same nodes as other workloads, but lacks their toleration for those nodes.",
    on_cluster=_check_cluster,
)
