"""NodeReadinessRules and draino's flags, from their own spelling to what is done."""

import pytest
import yaml

from controlplane import manifests as m
from support.reconcile import Harness, node, pod
from taintwise.model.errors import InputError
from taintwise.policy.reading import load_policy, policy_manifest

KEY = "readiness.k8s.io/net"
A, B = ({"type": name, "requiredStatus": "True"} for name in "AB")


def rule(**spec):
    spec = {"conditions": [A, B], "enforcementMode": "continuous", "taint": m.taint(KEY), "nodeSelector": {}} | spec
    return m.manifest("readiness.node.x-k8s.io/v1alpha1", "NodeReadinessRule", "net", spec=spec)


def reporting(**statuses):
    made = node("a", born=0)
    made["status"]["conditions"] += [{"type": kind, "status": status} for kind, status in statuses.items()]
    return made


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (file := tmp_path / "old.yaml").write_text(text)
        return load_policy([file])

    return from_text


@pytest.mark.parametrize(
    ("spec", "statuses", "is_shut"),
    [
        ({}, {"A": "True", "B": "True"}, False),
        ({}, {"A": "True"}, True),
        ({"conditionPolicy": "anyOf"}, {"B": "True"}, False),
        ({"conditionPolicy": "anyOf"}, {"A": "False"}, True),
        ({"conditions": [A | {"defaultStatus": "True"}]}, {}, False),
        ({"conditions": [A | {"defaultStatus": "True"}]}, {"A": "False"}, True),
        ({"conditions": [A | {"requiredStatus": "Unknown"}]}, {}, False),
        ({"nodeSelector": {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}}, {}, False),
        ({"enforcementMode": "bootstrap-only"}, {}, True),
        ({"dryRun": True}, {}, False),
    ],
)
def test_a_readiness_rule_shuts_the_nodes_that_it_would(spec, statuses, is_shut):
    assert Harness(rule(**spec), reporting(**statuses)).wait(1).taints() == [f"{KEY}:NoSchedule"] * is_shut


@pytest.mark.parametrize(
    ("spec", "word"),
    [
        ({"nodeSelector": {"pool": "a"}}, "pool"),
        ({"conditions": []}, "conditions"),
        ({"dryrun": True}, "dryrun"),
        ({"nodeSelector": {"matchLabels": {"pool": None}}}, "pool: a value is missing"),
    ],
)
def test_a_slip_in_a_readiness_rule_is_named(load, spec, word):
    with pytest.raises(InputError, match=word):
        load(yaml.safe_dump(rule(**spec)))


def draino(**container):
    template = {"spec": {"containers": [{"name": "main", "image": "planetlabs/draino:1", **container}]}}
    deployment = m.manifest("apps/v1", "Deployment", "draino", spec={"template": template})
    return yaml.safe_dump_all([m.manifest("v1", "ServiceAccount", "draino"), deployment])


def test_draino_s_manifests_and_its_command_line_give_one_policy(load):
    words = ["A", "--node-label", "pool=apps", "--node-label=spot=", "--drain-buffer=30m", "Ready=Unknown,10m0s"]
    found = load(draino(command=["/draino"], args=words)).policy
    assert found == load(draino(args=words)).policy == load(" \\\n  ".join(["draino", *words])).policy
    written = policy_manifest(found)
    assert written["limits"] == {"maxDisruptedNodesPerHour": "25% up to 2"}
    assert written["problems"][0]["nodeSelector"] == "pool=apps,spot"
    assert [(each.type, each.status, each.held_for) for each in found.problems[0].when] == [
        ("A", "True", 0),
        ("Ready", "Unknown", 600),
    ]


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ("", {"db", "bare"}),
        ("--evict-statefulset-pods", {"bare"}),
        ("--evict-unreplicated-pods", {"db"}),
        ("--skip-drain", {"web", "db", "bare"}),
    ],
)
def test_a_drain_leaves_the_pods_that_draino_would(load, flags, left):
    owners = {"web": m.replicaset("web"), "db": m.statefulset("db"), "bare": None}
    pods = [pod(name, "a", owner=owner) for name, owner in owners.items()]
    cluster = Harness(policy_manifest(load(f"draino {flags} A").policy), reporting(A="True"), *pods).wait(1)
    assert cluster.state.nodes["a"].unschedulable
    assert {name for name in owners if not any(name in each for each in cluster.evicted)} == left


def test_each_alternative_of_a_label_expression_is_a_problem(load):
    expression = "(metadata.labels.a == 'x' || metadata.labels['b/c'] not in ['y', 'z']) && 'd' in metadata.labels"
    problems = load(draino(args=["A", f"--node-label-expr={expression}"])).policy.problems
    assert [str(each.node_selector) for each in problems] == ["a=x,d", "b/c notin (y,z),d"]


@pytest.mark.parametrize(
    ("container", "word"),
    [
        ({"args": ["A", "--protected-pod-annotation=keep"]}, "keep is not supported"),
        ({"args": ["A", "--node-label-expr=metadata.labels.a matches 'x'"]}, "no label selector"),
        ({"args": ["A", "--node-label-expr=metadata.labels.a == ''"]}, "no label selector"),
        ({"args": ["A", "--evict-all"]}, "--evict-all"),
        ({"args": ["Ready=False"]}, "not a condition"),
        ({"args": ["A", "draino", "B"]}, "two command lines"),
        ({"args": []}, "conditions"),
        ({"args": ["A"], "env": [{"name": "DRAINO_DRY_RUN", "value": "true"}]}, "DRAINO_DRY_RUN"),
        ({"command": ["sh", "-c", "/draino A"]}, "starts draino through sh"),
    ],
)
def test_what_cannot_be_carried_over_from_draino_is_refused_by_name(load, container, word):
    with pytest.raises(InputError, match=word):
        load(draino(**container))
