"""The rules that need no nodes."""

import pytest

from controlplane import manifests as m

NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
CRITICAL = {"priorityClassName": "system-cluster-critical"}
BOOTSTRAP = {"annotations": {"taintwise.dev/role": "bootstrap"}, "hostNetwork": True}
BLANKET = [m.toleration()]
TIMED = [m.toleration(NOT_READY, seconds=60), m.toleration(UNREACHABLE, seconds=60)]
BOOT = [m.toleration(key, effect="NoSchedule") for key in (NOT_READY, "node.kubernetes.io/network-unavailable")]
FAILURES = ("ignores-cordon", "never-fails-over", "lands-on-unhealthy-node")


def app(*tolerations, **options):
    return m.deployment("app", tolerations=list(tolerations), **options)


CASES = {
    "a plain Deployment is fine": (app(), {}),
    "a blanket toleration is three warnings for an app": (app(*BLANKET), dict.fromkeys(FAILURES, "warning")),
    "and three errors for a critical workload": (app(*BLANKET, **CRITICAL), dict.fromkeys(FAILURES, "error")),
    "but fine for a DaemonSet": (m.daemonset("agent", tolerations=BLANKET, **CRITICAL), {}),
    "and for a Deployment declared an agent": (app(*BLANKET, annotations={"taintwise.dev/role": "agent"}), {}),
    "a declared bootstrap role softens only the cordon": (
        app(*BLANKET, **BOOTSTRAP),
        dict.fromkeys(FAILURES, "error") | {"ignores-cordon": "warning"},
    ),
    "a StatefulSet that never fails over is a note": (
        m.statefulset("db", tolerations=[m.toleration(effect="NoExecute")]),
        {"never-fails-over": "note"},
    ),
    "so is a custom resource that runs as one": (
        m.manifest(
            "monitoring.coreos.com/v1", "Prometheus", "p", spec={"tolerations": [m.toleration(effect="NoExecute")]}
        ),
        {"never-fails-over": "note"},
    ),
    "a bare pod has nothing to fail over to": (m.pod("p", tolerations=[m.toleration(effect="NoExecute")]), {}),
    "a running bare pod is never placed again": (m.pod("p", node="n", tolerations=BLANKET, status=m.running()), {}),
    "an autoscaler's taint is a cordon too": (
        app(m.toleration("karpenter.sh/disrupted")),
        {"ignores-cordon": "warning"},
    ),
    "an entry that matches nothing still suppresses the default, so the pod goes at once": (
        app(m.toleration(NOT_READY, "x", "NoExecute")),
        {"mistaken-toleration": "warning"},
    ),
    "seconds that overflow are for ever": (
        app(m.toleration(UNREACHABLE, seconds=9223372037)),
        {"never-fails-over": "warning"},
    ),
    "NoSchedule and a timed NoExecute make a loop": (
        app(*BOOT, *TIMED),
        {"eviction-loop": "warning", "lands-on-unhealthy-node": "warning"},
    ),
    "which bootstrap needs": (app(*BOOT, *TIMED, **BOOTSTRAP), {"eviction-loop": "note"}),
    "an inferred bootstrap role excuses boot tolerations": (
        app(*BOOT, *TIMED, hostNetwork=True, **CRITICAL),
        {"eviction-loop": "note"},
    ),
    "but does not demand them": (app(*TIMED, hostNetwork=True, **CRITICAL), {}),
    "a declared one does": (app(*TIMED, **BOOTSTRAP), {"blocks-bootstrap": "error"}),
    "and so does a catalogued one": (m.deployment("tigera-operator", tolerations=TIMED), {"blocks-bootstrap": "error"}),
    "which may lack network-unavailable with a warning": (
        m.deployment("cilium-operator", tolerations=[BOOT[0], *TIMED]),
        {"blocks-bootstrap": "warning", "eviction-loop": "note"},
    ),
    "a StatefulSet cannot loop on a dead node": (
        m.statefulset("db", tolerations=[m.toleration(UNREACHABLE, effect="NoSchedule")]),
        {"lands-on-unhealthy-node": "warning"},
    ),
    "an agent with a timed blanket loops": (
        m.daemonset("agent", tolerations=[m.toleration(seconds=300), m.toleration(effect="NoSchedule")]),
        {"eviction-loop": "warning"},
    ),
    "a critical workload should have its own timeout": (app(**CRITICAL), {"implicit-eviction-timeout": "note"}),
    "even one equal to the default": (
        app(m.toleration(NOT_READY, seconds=300), m.toleration(UNREACHABLE, seconds=300), **CRITICAL),
        {},
    ),
    "a timed entry after one that covers it is shadowed": (
        app(m.toleration("k"), m.toleration("k", "v", seconds=4)),
        {"shadowed-toleration": "warning"},
    ),
    "but not before it": (app(m.toleration("k", seconds=4), m.toleration("k")), {}),
    "nor after one that covers only part of it": (app(m.toleration("k", "v"), m.toleration("k", seconds=4)), {}),
    "the DaemonSet controller overwrites seconds": (
        m.daemonset("agent", tolerations=TIMED),
        {"shadowed-toleration": "warning"},
    ),
    "an entry with no key and no operator is invalid, and tolerates nothing": (
        app({"effect": "NoSchedule"}),
        {"invalid-toleration": "error"},
    ),
    "tolerations must be a list": (m.deployment("a", tolerations={"key": "k"}), {"invalid-toleration": "error"}),
    "an entry must be a mapping": (app("gpu"), {"invalid-toleration": "error"}),
    "Gt needs its feature gate": (app(m.toleration("k", "1", operator="Gt")), {"invalid-toleration": "error"}),
    "misspelt seconds last for ever": (
        app(m.toleration(UNREACHABLE, effect="NoExecute") | {"tolerationsSeconds": 30}),
        {"unknown-field": "error", "never-fails-over": "warning"},
    ),
    "a misspelt list is dropped": (m.deployment("a", toleration=BLANKET), {"unknown-field": "error"}),
    "so is one under affinity": (m.deployment("a", affinity={"tolerations": BLANKET}), {"unknown-field": "error"}),
    "a label may be called tolerations": (m.deployment("a", labels={"tolerations": "none"}), {}),
    "a node's taint needs an effect": (m.node("n", taints=[{"key": "k"}]), {"invalid-taint": "error"}),
    "and a key and effect of its own": (
        m.node("n", taints=[m.taint("k", "a"), m.taint("k", "b")]),
        {"invalid-taint": "error"},
    ),
    "a taint has no operator": (
        m.node("n", taints=[m.taint("k") | {"operator": "Exists"}]),
        {"unknown-field": "error"},
    ),
}


@pytest.mark.parametrize(("manifest", "expected"), CASES.values(), ids=CASES)
def test_a_workload_alone(verdicts, manifest, expected):
    assert verdicts(manifest) == expected


def test_the_policy_turns_comparisons_on(verdicts):
    gate = {"cluster": {"featureGates": {"TaintTolerationComparisonOperators": True}}}
    node = m.node("n", taints=[m.taint("sla", "950")])
    assert verdicts(node, app(m.toleration("sla", "900", operator="Gt")), policy=gate) == {}
    assert verdicts(node, app(m.toleration("sla", "950", operator="Gt")), policy=gate) == {"unschedulable": "error"}


def test_a_runtime_class_can_bring_the_fault(verdicts):
    runtime = m.manifest("node.k8s.io/v1", "RuntimeClass", "wide", scheduling={"tolerations": BLANKET})
    assert verdicts(runtime, app(runtimeClassName="wide")) == dict.fromkeys(FAILURES, "warning")


def test_the_memory_pressure_entry_of_the_admission_plugin_is_not_the_workloads_fault(verdicts):
    assert verdicts(app(cpu="1"), policy={"cluster": {"admissionPlugins": ["PodTolerationRestriction"]}}) == {}


@pytest.mark.parametrize(
    ("fields", "excerpt"),
    [
        ({"tolerations": [m.toleration("a"), m.toleration("b", effect="NO_EXECUTE")]}, "effect: NO_EXECUTE"),
        ({"tolerations": [{"key": "a", "efect": "NoSchedule"}]}, "efect: NoSchedule"),
        ({"tolerations": [m.toleration("a"), m.toleration("node.kubernetes.io/unschedulable")]}, "- key: node.kub"),
    ],
)
def test_a_finding_points_at_the_offending_line(check, tmp_path, fields, excerpt):
    (finding,) = check(m.deployment("app", **fields)).findings
    line = (tmp_path / "input.yaml").read_text().splitlines()[finding.location.line - 1]
    assert line.strip() == finding.location.text
    assert finding.location.text.startswith(excerpt)


def test_rules_that_need_nodes_say_that_they_were_skipped(check):
    assert [assumption.kind for assumption in check(app()).assumptions] == ["skipped-rules"]
    assert check(app(), m.node("n")).assumptions == ()


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "DRA"),
        ({"schedulerName": "volcano"}, "volcano"),
        ({"priorityClassName": "high"}, "PriorityClass high"),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}, "claim"),
        ({"runtimeClassName": "gvisor"}, "RuntimeClass gvisor"),
        ({"annotations": {"taintwise.dev/role": "boot"}}, "a role must be agent"),
    ],
)
def test_what_is_not_known_is_listed_when_the_input_uses_it(check, fields, word):
    (assumption,) = check(m.node("n"), app(**fields)).assumptions
    assert word in assumption.message
    assert "Deployment/default/app" in assumption.message


def test_an_unknown_priority_is_listed_only_if_there_are_nodes_to_preempt_on(check):
    policy = {"cluster": {"pools": [{"name": "general"}]}}
    workload = app(priorityClassName="high")
    assert check(workload, policy=policy).assumptions == ()
    (assumption,) = check(m.node("n"), workload, policy=policy).assumptions
    assert "preemption is not checked" in assumption.message
