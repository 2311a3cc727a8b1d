import pytest

from commands.simulate.clusters import ALL, POOL, nodes, running, write
from controlplane import manifests as m
from support.cli import taintwise


@pytest.fixture
def dump(tmp_path):
    web = running(m.deployment("web"), "n1", "n2")
    clingy = running(m.deployment("clingy", "infra", tolerations=[ALL]), "n1")
    hosts = nodes(3, zone="west-1", labels={POOL: "workers"})
    return write(tmp_path / "dump.yaml", hosts, web, clingy, running(m.daemonset("quiet"), "n1"))


def test_the_text_has_a_timeline_then_the_harm_and_only_counts_the_rest(dump):
    done = taintwise("simulate", "fail", "n1", "-f", dump)
    parts = [
        "50s  Kubernetes adds the NoExecute taint to n1.",
        "stuck Deployment infra/clingy: 1 of 1 replica, down permanently",
    ]
    parts += [
        "default/web: 1 of 2 replicas, down for 5m50s",
        "1 pod is stuck on a failed node. 1 pod moves to another node. 1 pod stays on its node.",
    ]
    places = [done.out.index(part) for part in parts]
    assert (done.code, places) == (1, sorted(places))
    assert "quiet" not in done.out


def test_the_json_has_every_pod_of_the_namespace(dump):
    done = taintwise("simulate", "fail", "node/n1", "-f", dump, "-n", "default", "-o", "json")
    web = {"pod": "default/web-0", "workload": "Deployment/default/web", "node": "n1", "outcome": "moves"}
    assert (done.code, done.json["version"], len(done.json["pods"])) == (0, 1, 2)
    assert done.json["pods"][0].items() >= (web | {"evictedAfter": 300, "downFor": 350}).items()
    assert done.json["timeline"][0] == {"at": 0, "event": "Heartbeats stop from n1."}


def test_each_names_the_worst_node_first(dump, tmp_path):
    done = taintwise("simulate", "drain", "--each", "-f", dump, "--output-file", tmp_path / "report")
    assert (done.code, done.out) == (1, "")
    assert "1. n1: 1 pod harmed, 1 moved" in (tmp_path / "report").read_text()
    ranked = taintwise("simulate", "drain", "--each", "-f", dump, "-o", "json").json["nodes"]
    assert [each["node"] for each in ranked] == ["n1", "n2", "n3"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("drain n11", "there is no node n11; did you mean n1?"),
        ("drain workers", "did you mean --pool workers?"),
        ("drain --pool worker", "there is no pool worker; did you mean workers?"),
        ("fail --zone west1", "there is no zone west1; did you mean west-1?"),
        ("fail -l gpu=true", "no node or pool is labelled gpu=true"),
        ("fail", "choose the nodes for fail"),
        ("drian n1", "did you mean drain?"),
        ("taint n1", "needs --taint"),
        ("taint n1 --taint k=v", "is not a taint"),
        ("taint n1 --taint k=-1:NoSchedule", "would refuse"),
        ("untaint n1 --taint k", "none of the chosen nodes has the taint k"),
        ("fail n1 --surge 1", "--surge goes with drain"),
        ("drain n1 --surge 0", "cannot both be 0"),
        ("drain n1 --down-for 1m", "only in a rolling upgrade"),
        ("reboot n1 --down-for soon", "is not a duration"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(dump, arguments, message):
    done = taintwise("simulate", *arguments.split(), "-f", dump)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
