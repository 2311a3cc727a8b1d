"""What people paste when a pod is stuck, in the forms that the programs print."""

import json
import subprocess

import pytest

import taintwise
from controlplane import manifests as m
from controlplane import tool
from controlplane.waiting import wait_until
from support.sources import assumed, checked, dump, errors, found, pointed_at, write

EVENT = "  Warning  FailedScheduling  9s (x2 over 1m)  default-scheduler  "
TAINTS = [m.taint("node-role.kubernetes.io/control-plane"), m.taint("gpu", "true", "NoExecute")]


def explained(text):
    write({"paste": text})
    (explanation,) = taintwise.explain_pending(taintwise.load("paste")).explanations
    return explanation


def blockers(explanation):
    return sorted(
        (each.pool, each.count, str(it.filter), str(it.taint or ""))
        for each in explanation.groups
        for it in each.blockers
    )


@pytest.mark.parametrize(
    ("message", "taint"),
    [
        (
            "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint {a: b}. preemption: 0/3 no",
            "a=b",
        ),
        ("0/3 nodes are available: 2 node(s) had taint {a: }, that the pod didn't tolerate, 1 Insufficient cpu.", "a"),
        (
            "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint(s). no new claims to"
            " deallocate",
            "",
        ),
        ("0/3 nodes are available: 1 Too many pods, 2 node(s) had\n    untolerated taint {a: b}.\nAny ideas?", "a=b"),
    ],
)
def test_an_event_alone_gives_each_group_of_nodes_its_blocker(message, taint):
    explanation = explained(EVENT + message)
    assert explanation.schedulable is False
    assert blockers(explanation) == [("", 1, "NodeResourcesFit", ""), ("", 2, "TaintToleration", taint)]
    assert found(checked("paste")) == [("unschedulable", "Pod/default/unnamed")]
    assert "kubectl get nodes,pods" in assumed(checked("paste"), "not-shown")


def test_the_real_schedulers_message_is_understood_without_the_nodes(scheduled_cluster):
    client = scheduled_cluster.client
    client.create_all([m.node("a", taints=TAINTS), m.node("b", unschedulable=True), m.node("c"), m.pod("p", cpu=64)])

    def kubectl(*arguments):
        return subprocess.check_output(
            [tool("kubectl"), "--kubeconfig", scheduled_cluster.kubeconfig(), *arguments], text=True
        )

    wait_until(lambda: "0/3 nodes" in kubectl("describe", "pod", "p"))
    wait_until(lambda: "0/3 nodes" in kubectl("get", "pod", "p", "-o", "yaml"))
    for arguments in (["describe", "pod", "p"], ["get", "pod", "p", "-o", "yaml"], ["get", "events", "-A"]):
        explanation = explained(kubectl(*arguments))
        assert str(explanation.object) == "Pod/default/p"
        assert sorted(each[2] for each in blockers(explanation)) == [
            "NodeResourcesFit",
            "NodeUnschedulable",
            "TaintToleration",
        ]


def test_the_real_kubectls_tables_give_the_nodes_taints(api_server):
    api_server.client.create_all([m.node("a", taints=TAINTS), m.node("b")])
    columns = ",".join(f"Taint{name.title()}:.spec.taints[*].{name}" for name in ("key", "value", "effect"))
    for output in (
        "custom-columns=NAME:.metadata.name,TAINTS:.spec.taints",
        f"custom-columns=NodeName:.metadata.name,{columns}",
        'jsonpath={range .items[*]}{.metadata.name}{"\\t"}{.spec.taints}{"\\n"}{end}',
    ):
        command = [tool("kubectl"), "--kubeconfig", api_server.kubeconfig(), "get", "nodes", "-o", output]
        write({"paste": subprocess.check_output(command)})
        assert taints_by_node() == {"a": TAINTS, "b": []}


def taints_by_node():
    return {node.name: [each.manifest() for each in node.taints] for node in taintwise.load("paste").single().nodes}


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([TAINTS, None], ["unnamed-1", "unnamed-2"]),
        (["a", TAINTS, "b", None], ["a", "b"]),
        ([{"name": "a", "taints": TAINTS}, {"name": "b", "taints": None}], ["a", "b"]),
        ([[{"name": "a", "taints": TAINTS}, {"name": "b", "taints": None}]], ["a", "b"]),
        ([{"podCIDR": "10.0.0.0/24", "taints": TAINTS}, {"podCIDR": "10.0.1.0/24"}], ["unnamed-1", "unnamed-2"]),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_nodes_through_jq(values, names, indent):
    write(
        {
            "paste": "$ kubectl get nodes -o json | jq ...\n"
            + "\n".join(json.dumps(each, indent=indent) for each in values)
        }
    )
    assert taints_by_node() == dict(zip(names, [TAINTS, []], strict=True))


def test_nodes_through_grep():
    write({"paste": "Name:   a\nTaints: gpu=true:NoExecute\nName:   b\nTaints: <none>\n"})
    assert taints_by_node() == {"a": TAINTS[1:], "b": []}


def test_labels_that_a_table_does_not_show_rule_nothing_out_and_nothing_in():
    selecting = {"nodeSelector": {"card": "large"}}
    workloads = [m.deployment("maybe", tolerations=[m.toleration("gpu")], **selecting), m.deployment("no", **selecting)]
    write(
        {
            "paste": "NAME  TAINTS\na     [map[effect:NoSchedule key:gpu]]\n",
            "a.yaml": dump(*workloads, m.daemonset("agent", **selecting)),
        }
    )
    assert found(checked("paste", "a.yaml")) == [("unschedulable", "Deployment/default/no")]
    assert taintwise.explain(taintwise.load("paste", "a.yaml"), "deploy/maybe").schedulable is None


def test_a_daemon_set_that_selects_only_linux_is_held_to_a_tables_nodes():
    agent = m.daemonset("agent", nodeSelector={"kubernetes.io/os": "linux"})
    write({"paste": "NAME  TAINTS\na  gpu:NoSchedule\nb  os=windows:NoSchedule\n", "a.yaml": dump(agent)})
    assert [(each.rule, each.nodes) for each in checked("paste", "a.yaml").findings] == [("agent-gap", ("a",))]


def test_whether_a_daemon_set_selects_a_tables_node_is_unknown():
    write({"paste": "NAME  TAINTS\na  <none>\n", "a.yaml": dump(m.daemonset("agent", nodeSelector={"a": "b"}))})
    assert taintwise.explain(taintwise.load("paste", "a.yaml"), "ds/agent").schedulable is None


def test_a_table_of_keys_alone_leaves_the_answer_unknown():
    write({"paste": "NAME  TAINTS\na     gpu,spot\n", "a.yaml": dump(m.deployment("web"))})
    assert taintwise.explain(taintwise.load("paste", "a.yaml"), "deploy/web").schedulable is None
    assert "kubectl get nodes -o yaml" in assumed(checked("paste", "a.yaml"), "unknown-value")


@pytest.mark.parametrize(
    "text",
    [
        "- key: a\n  operator: Exists\n- operator: Exists\n  effect: NoExecute\n",
        "Mine:\n```yaml\n  tolerations:\n  - key: a\n  - operator: Exists\n    effect: NoExecute\n```\nWhy?",
        "tolerations:\n- key: a\n- operator: Exists\neffect: NoExecute\n",
        '[{"key":"a"},{"operator":"Exists","effect":"NoExecute"}]',
    ],
)
def test_a_bare_list_of_tolerations_is_judged_as_an_apps(text):
    write({"paste": text})
    result = checked("paste")
    assert found(result) == [("never-fails-over", "Deployment/default/pasted")]
    assert "operator" in pointed_at(result.findings[0])[1]
    assert "DaemonSet" in assumed(result, "not-shown")


@pytest.mark.parametrize(
    ("name", "text"), [("values.yaml", "image: a\ntolerations:\n- operator: Exists\n"), ("notes", "Nothing here")]
)
def test_other_text_is_still_refused(name, text):
    write({name: text})
    assert "not a Kubernetes object" in errors(name)[0]


def test_a_cut_description_takes_its_name_from_the_command_and_the_effect_from_its_tolerations():
    text = f"$ kubectl -n shop describe po web-0\n[...]\nTolerations:  a=b:NoSchedule\n...\n{EVENT}"
    explanation = explained(text + "0/2 nodes are available: 2 node(s) had untolerated taint {a: b}.")
    assert str(explanation.object) == "Pod/shop/web-0"
    assert explanation.groups[0].near_misses == (
        "tolerates a with the effect NoSchedule, but the taint's effect is NoExecute",
    )


def test_the_event_speaks_where_describe_hides_the_cause():
    node, pod = (
        "Name: a\nRoles: <none>\nLabels: a=b\nTaints: <none>\n\n",
        "Name: p\nNamespace: shop\nTolerations: <none>\n",
    )
    explanation = explained(
        f"{node}{pod}{EVENT}0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
    )
    assert (explanation.schedulable, blockers(explanation)) == (False, [("", 1, "NodeAffinity", "")])


def test_the_old_event_of_a_pod_that_has_a_node_is_passed_over():
    write({"paste": f"Name: p\nNamespace: a\nNode: n\nTolerations: <none>\n{EVENT}0/1 nodes are available: 1 x."})
    assert found(checked("paste")) == []


def test_one_node_may_lose_its_taint_after_the_smaller_change():
    explanation = explained(EVENT + "0/1 nodes are available: 1 node(s) had untolerated taint {team: a}.")
    assert "add the toleration" in explanation.remedies[0]
    assert explanation.remedies[1].endswith("kubectl taint nodes --all team-")


POOLS = (
    'incompatible with nodepool "a", daemonset overhead={"cpu":"1"}, did not tolerate x=y:NoSchedule; did not tolerate '
    'z:NoExecute; incompatible with nodepool "b", incompatible requirements, label "team" does not have known values'
)
NAMED = [
    ("a", 0, "TaintToleration", "x=y:NoSchedule"),
    ("a", 0, "TaintToleration", "z:NoExecute"),
    ("b", 0, "NodeAffinity", ""),
]
LOGGED = "I0101 1 orchestrator.go:1] Pod shop/p can't be scheduled on {}, predicate checking error: {}; debugInfo={}\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            json.dumps(
                {"message": "could not schedule pod", "Pod": {"name": "p", "namespace": "shop"}, "error": POOLS}
            ),
            NAMED,
        ),
        (f'2024-01-01\tERROR\tCould not schedule pod, {POOLS}\t{{"commit": "1", "pod": "shop/p"}}', NAMED),
        (
            "shop 1m Warning Failed pod/p Failed to schedule pod, did not tolerate taint (taint=x:NoSchedule)",
            [("", 0, "TaintToleration", "x:NoSchedule")],
        ),
        (
            LOGGED.format(
                "a", "reasons: node(s) had taints", '[]v1.Taint{v1.Taint{Key:"x", Value:"y", Effect:"NoSchedule"}}'
            )
            + LOGGED.format("b", "reasons: node(s) didn't match node selector", ""),
            NAMED[::2],
        ),
    ],
)
def test_an_autoscalers_line_gives_each_pool_its_blockers(line, expected):
    explanation = explained(line)
    assert (str(explanation.object), blockers(explanation)) == ("Pod/shop/p", expected)


def test_a_manifest_in_a_fence_is_judged_against_the_nodes_beside_it():
    write(
        {"bug.md": f"My app:\n```yaml\n{dump(m.deployment('web'))}```\nand my node:\n```\nTaints: a:NoSchedule\n```\n"}
    )
    assert found(checked("bug.md")) == [("unschedulable", "Deployment/default/web")]


def test_a_described_nodes_lease_dates_its_startup_taint():
    node = "Name: a\nRoles: <none>\nCreationTimestamp: Wed, 24 Jan 2024 20:00:00 +0100\n"
    node += "Taints: karpenter.sh/unregistered:NoExecute\n"
    write({"dated": node + "Lease:\n  RenewTime: Wed, 24 Jan 2024 21:00:00 +0100\n", "undated": node})
    assert found(checked("dated")) == [("stuck-taint", "Node/a")]
    assert "check what should remove it: Karpenter" in assumed(checked("undated"), "not-shown")
