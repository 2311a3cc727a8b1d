"""What particular platforms do, where the plain model would give a wrong answer."""

import msgspec
import pytest

import taintwise
from controlplane import manifests as m
from taintwise.catalog.components import components, known_component
from taintwise.catalog.providers import PlatformAdmission, ProviderLabel
from taintwise.catalog.taints import KnownTaint

COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
FARGATE = m.node("f", labels={COMPUTE_TYPE: "fargate"}, taints=[m.taint(COMPUTE_TYPE, "fargate")], pods="1")
AKS = {"kubernetes.azure.com/agentpool": "a"}


def explained(target):
    return taintwise.explain(taintwise.load("input.yaml"), target)


def test_on_fargate_only_a_pod_that_the_default_scheduler_has_is_known_to_lack_a_profile(check):
    served, left = m.deployment("served"), m.deployment("left")
    pods = [
        m.pod("a", owner=served, node="f", status=m.running(), schedulerName="fargate-scheduler"),
        m.pod("b", owner=left, status={"phase": "Pending"}),
    ]
    result = check(FARGATE, served, left, m.deployment("new"), *pods)
    assert [(each.rule, each.object.name) for each in result.findings] == [("unschedulable", "left")]
    assert "Fargate profile" in result.findings[0].hint
    assert [explained(f"deploy/{name}").schedulable for name in ("served", "left", "new")] == [True, False, None]
    assert explained("deploy/served").scheduler_message == ""


def test_a_daemon_set_that_tolerates_fargates_taint_is_told_to_keep_off(check):
    (finding,) = check(FARGATE, m.daemonset("all", tolerations=[m.toleration()]), m.daemonset("plain")).findings
    assert (finding.severity, finding.object.name, finding.nodes) == ("warning", "all", ("f",))
    assert "NotIn [fargate]" in finding.hint


def annotated_namespace():
    annotations = {
        "scheduler.alpha.kubernetes.io/node-selector": "team=a",
        "scheduler.alpha.kubernetes.io/defaultTolerations": '[{"key": "team", "operator": "Exists"}]',
    }
    return m.namespace("default", annotations=annotations)


def test_on_aks_a_namespace_steers_its_pods_but_wins_a_daemon_set_no_node(check):
    nodes = [m.node("open", labels=AKS), m.node("team", labels=AKS | {"team": "a"}, taints=[m.taint("team")])]
    workloads = [m.deployment("web"), m.daemonset("agent"), m.deployment("other", nodeSelector={"team": "b"})]
    found = check(*nodes, annotated_namespace(), *workloads, policy={"cluster": {"admissionPlugins": []}}).findings
    assert [(each.rule, each.object.name) for each in found] == [("unschedulable", "other"), ("agent-gap", "agent")]
    assert explained("deploy/web").feasible_nodes == ("team",)


def test_elsewhere_the_report_says_that_a_namespaces_annotations_are_taken_to_do_nothing(check):
    result = check(m.node("a"), annotated_namespace(), m.deployment("web"))
    assert "PodNodeSelector, but that admission plugin is assumed to be off" in " ".join(
        each.message for each in result.assumptions
    )


@pytest.mark.parametrize(
    ("pressure", "spec", "is_admitted"),
    [
        ("disk", {"tolerations": [m.toleration()]}, False),
        ("disk", {"priorityClassName": "system-node-critical"}, True),
        ("pid", {"cpu": 1}, False),
        ("memory", {}, False),
        ("memory", {"cpu": 1}, True),
        ("memory", {"tolerations": [m.toleration()]}, True),
    ],
)
def test_a_kubelet_under_pressure_refuses_a_pod_that_names_it(check, pressure, spec, is_admitted):
    check(
        m.node("a", taints=[m.taint(f"node.kubernetes.io/{pressure}-pressure")]), m.deployment("web", node="a", **spec)
    )
    assert explained("deploy/web").schedulable is is_admitted


def test_with_an_autoscaler_the_nodes_do_not_rule_out_a_pool_at_zero(verdicts):
    manifests = [m.node("a"), m.deployment("train", nodeSelector={"pool": "gpu"})]
    autoscaler = m.deployment("cluster-autoscaler")
    assert verdicts(*manifests) == {"unschedulable": "error"}
    assert verdicts(*manifests, autoscaler) == {"unschedulable": "warning"}
    assert verdicts(*manifests, autoscaler, policy={"cluster": {"complete": True}}) == {"unschedulable": "error"}


def test_an_add_on_that_a_running_cluster_lacks_is_not_assumed(verdicts):
    own = m.deployment("dns", "kube-system", tolerations=[m.toleration("a")])
    pod = m.pod("p", "kube-system", owner=own, node="a", tolerations=[m.toleration("a")], status=m.running())
    assert verdicts(m.node("a", taints=[m.taint("a")]), own, pod, policy={"cluster": {"platform": "k3s"}}) == {}


@pytest.mark.parametrize(
    ("entry", "taint", "hint"),
    [
        (m.toleration("team", "a"), m.taint("team", "b"), "should run there, add the toleration"),
        (m.toleration("storage-1"), m.taint("storage-2"), "should run there, add the toleration"),
        (m.toleration("team", "a", "NoSchedule"), m.taint("team", "a", "NoExecute"), 'value: "a"}'),
    ],
)
def test_no_advice_takes_a_node_from_an_agent(check, entry, taint, hint):
    nodes = [m.node("a", taints=[m.taint("team", "a")]), m.node("b", taints=[taint])]
    (finding,) = check(
        *nodes, m.daemonset("agent", tolerations=[entry, m.toleration("team", "a", "NoSchedule")])
    ).findings
    assert hint in finding.hint


@pytest.mark.parametrize(("names", "target"), [("a", "a"), ("ab", "--all")])
def test_a_cluster_with_no_workers_is_told_how_to_remove_the_taint(check, names, target):
    key = "node-role.kubernetes.io/control-plane"
    (finding,) = check(*(m.node(name, taints=[m.taint(key)]) for name in names), m.deployment("web")).findings
    assert finding.hint.endswith(f"kubectl taint nodes {target} {key}:NoSchedule-")
    assert explained("deploy/web").remedies[0] == finding.hint


@pytest.mark.parametrize(
    ("entry_type", "fields"),
    [
        (KnownTaint, {"keys": ["a"], "kind": "startup", "meaning": "", "set_by": "", "removed_by": ""}),
        (PlatformAdmission, {"platform": "gke", "plugins": ["PodNodeSelector"]}),
        (ProviderLabel, {"key": "a", "platform": "aks"}),
    ],
)
def test_the_catalog_refuses_an_unconfirmed_entry_that_could_cause_an_error(entry_type, fields):
    assert msgspec.convert(fields | {"source": "a", "confirmed": True}, entry_type).confirmed
    for rest in ({"source": "a", "confirmed": False}, {"source": "a"}):
        with pytest.raises(msgspec.ValidationError, match="confirmed"):
            msgspec.convert(fields | rest, entry_type)


def test_an_unconfirmed_component_has_no_say_in_the_boot_order(check):
    names = [each.names[0] for each in components() if not each.confirmed]
    check(*map(m.daemonset, names))
    assert [known_component(each) for each in taintwise.load("input.yaml").single().workloads] == [None] * len(names)
    assert names
