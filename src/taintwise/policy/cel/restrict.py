"""Translate the Policy's `restrict` section into the spec of a ValidatingAdmissionPolicy.

A binding either denies or warns, so there is one spec for each action. A request fails if it has a toleration for a
restricted taint, unless that toleration is exempt, the workload is in the allow list, or the rule is ignored.
"""

from collections.abc import Iterator
from typing import Any, Literal

from taintwise.catalog.providers import admission_plugins
from taintwise.model.cluster import Cluster
from taintwise.model.policy import Policy, Restrict
from taintwise.model.quantities import is_extended_resource
from taintwise.model.taints import EXISTS, NO_SCHEDULE, Taint, Toleration
from taintwise.model.workloads import OWN_LABEL
from taintwise.policy.cel import tolerations
from taintwise.policy.cel.inject import additions
from taintwise.policy.cel.subjects import FROM_KUBERNETES, IS_POD, WORKLOAD_KINDS, CelSubject, Trust, template_of
from taintwise.policy.cel.syntax import FALSE, TRUE, Variables, all_of, any_of, literal, negated
from taintwise.scheduling import node_states as states
from taintwise.scheduling.admission import Admission, daemon_tolerations
from taintwise.scheduling.tolerations import matches_some

Action = Literal["deny", "warn"]
_RULE = "forbidden-toleration"
_IS_UPDATE = 'request.operation == "UPDATE"'
# A pod's RuntimeClass adds tolerations. One binding runs the policy with each class as `params`, and one with none.
_RUNTIME_CLASS = f'({IS_POD} ? dyn(object).spec.?runtimeClassName.orValue("") : "")'
_CONDITIONS = {
    "changes-tolerations": any_of(
        negated(_IS_UPDATE),
        f"{template_of('object')}.spec.?tolerations.orValue([])"
        f" != {template_of('oldObject')}.spec.?tolerations.orValue([])",
    ),
    "own-runtime-class": f'{_RUNTIME_CLASS} == (params == null ? "" : params.metadata.name)',
}


def plugins_of(policy: Policy) -> tuple[str, ...]:
    """Return the admission plugins that the policy lists, or that its platform enables."""
    return admission_plugins(policy.cluster.platform or "", policy.cluster.admission_plugins)


def validating_spec(policy: Policy, action: Action, own_namespace: str) -> dict[str, Any]:
    """Return the spec of the policy for one action. taintwise's own pods in `own_namespace` are exempt."""
    variables = Variables()
    subject = CelSubject(variables, policy, Trust.VOUCHED)
    present = variables.define("tolerations", tolerations.listed(f"{subject.template}.spec"))
    exemptions = _Exemptions(variables, policy)
    from_kubernetes = variables.define("fromKubernetes", FROM_KUBERNETES)
    has_taintwise_label = f'[?{literal(OWN_LABEL[0])}].orValue("") == {literal(OWN_LABEL[1])}'
    is_taintwise = all_of(
        f"request.namespace == {literal(own_namespace)}" if own_namespace else FALSE,
        any_of(
            f"{subject.pod_labels}{has_taintwise_label}", f"object.metadata.?labels{has_taintwise_label}"
        ),  # the chart skips the second
    )
    ignored = (subject.is_selected_by(entry.match) for entry in policy.ignore if entry.rule == _RULE)
    is_waived = variables.define("isWaived", any_of(is_taintwise, *ignored))
    validations = []
    for entry in policy.restrict:
        # A request from a Kubernetes controller only gets a warning. The owner was already checked, and a denial now
        # would stop pods from being replaced.
        is_denied = negated(from_kubernetes) if entry.action == "deny" and not entry.dry_run else FALSE
        is_forbidden = all_of(tolerations.matches_some(entry.taint), negated(exemptions.for_taint(entry.taint)))
        passes = any_of(
            negated(is_denied) if action == "deny" else is_denied,
            f"!{present}.exists(t, {is_forbidden})",
            *map(subject.is_selected_by, entry.allow),
            is_waived,
        )
        if passes != TRUE:
            validations.append({"expression": passes, "reason": "Forbidden", **_messages(entry, subject)})
    expressions: list[str] = []
    for validation in validations:
        expressions += validation.values()
    return {
        "failurePolicy": "Fail",
        "paramKind": {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"},
        "matchConstraints": {"resourceRules": list(_resource_rules())},
        "matchConditions": [{"name": name, "expression": text} for name, text in _CONDITIONS.items()],
        "variables": variables.used_by(expressions),
        # Export the policy even without rules, so that applying it replaces the rules of an earlier export.
        "validations": validations or [{"expression": TRUE}],
    }


def _resource_rules() -> Iterator[dict[str, Any]]:
    """Yield the rules that match pods and every built-in workload kind."""
    for group, kinds in WORKLOAD_KINDS.items():
        resources = [f"{kind.lower()}s" for kind in kinds]
        if not group:
            resources.insert(0, "pods")
        yield {"operations": ["CREATE", "UPDATE"], "apiGroups": [group], "apiVersions": ["v1"], "resources": resources}


def _messages(entry: Restrict, subject: CelSubject) -> dict[str, str]:
    """Return a validation's fixed message, and the expression for a message that names the workload."""
    start = f"[{_RULE}] The policy does not allow "
    end = (
        f" to tolerate {entry.taint}. Remove or narrow the toleration, "
        "or ask the policy's owner to add the workload to the allow list."
    )
    named = f'{subject.kind} + " " + request.namespace + "/" + {subject.name}'
    return {
        "message": f"{start}this workload{end}",
        "messageExpression": f"{literal(start)} + {named} + {literal(end)}",
    }


class _Exemptions:
    """The tolerations of a pod that the requester is not responsible for.

    These are the tolerations that Kubernetes adds, those that `inject` adds, and those that the pod had before an
    update.
    """

    def __init__(self, variables: Variables, policy: Policy) -> None:
        named, stored = CelSubject(variables, policy, Trust.NAMED), CelSubject(variables, policy, Trust.STORED)
        spec, plugins = f"{named.template}.spec", plugins_of(policy)
        before = variables.define("oldTolerations", tolerations.listed(f"{stored.template}.spec"))
        of_runtime = variables.define(
            "runtimeTolerations",
            f"params == null || !has(params.scheduling) ? [] : {tolerations.listed('params.scheduling')}",
        )
        self._any_taint = any_of(f"t in {of_runtime}", all_of(_IS_UPDATE, f"t in {before}"))
        self._resources = variables.define(
            "resources",
            f"({spec}.containers + {spec}.?initContainers.orValue([])).map(c, c.?resources.orValue({{}}))",
        )
        self._adds_for_resources = "ExtendedResourceToleration" in plugins
        on_host_network = f"{spec}.?hostNetwork.orValue(false)"
        # Each toleration that something else adds, with the CEL condition under which it is added.
        self._added: list[tuple[Toleration, str]] = []
        for toleration in Admission(Cluster(policy=policy)).defaults:
            self._added.append((toleration, f"!{named.is_daemon}"))
        for toleration in daemon_tolerations(True):
            # The DaemonSet controller adds some tolerations only to pods on the host network.
            condition = TRUE if toleration in daemon_tolerations(False) else on_host_network
            self._added.append((toleration, all_of(named.is_daemon, condition)))
        self._added += additions(variables, policy, named, "injects", None)
        for toleration, is_added in additions(variables, policy, stored, "injectsLater", before):
            self._added.append((toleration, all_of(_IS_UPDATE, is_added)))
        if "PodTolerationRestriction" in plugins:
            # This plugin lets every pod that is not BestEffort tolerate memory pressure.
            stated = f"(has({spec}.resources) ? [{spec}.resources] : {self._resources})"
            amounts = [f"r.?{part}.?{name}" for part in ("requests", "limits") for name in ("cpu", "memory")]
            has_request = any_of(*(f'{amount}.orValue("0") != "0"' for amount in amounts))
            self._added.append((Toleration.of(states.MEMORY_PRESSURE), f"{stated}.exists(r, {has_request})"))

    def for_taint(self, pattern: Taint) -> str:
        """Return CEL that tests whether the toleration `t`, which matches `pattern`, is exempt."""
        added = list(self._added)
        if self._adds_for_resources and is_extended_resource(pattern.key):
            has_request = f"{self._resources}.exists(r, {literal(pattern.key)} in r.?requests.orValue({{}}))"
            added.append((Toleration(pattern.key, EXISTS, "", NO_SCHEDULE), has_request))
        exact = []
        for toleration, condition in added:
            if matches_some(toleration, pattern):
                exact.append(all_of(tolerations.is_exactly(toleration), condition))
        return all_of(IS_POD, any_of(self._any_taint, *exact))
