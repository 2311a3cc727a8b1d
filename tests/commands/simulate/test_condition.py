import pytest

from commands.simulate.clusters import assumes, fates, inventory, moments, nodes, outcomes, running, write
from controlplane import manifests as m
from support.cli import taintwise
from support.objects import policy
from taintwise.commands.simulate.command import simulate, simulate_each
from taintwise.model.errors import InputError

WEB = running(m.deployment("web"), "n1")
DB = running(m.statefulset("db"), "n1")


def rule(kind="KernelDeadlock", status="True", **fields):
    when = [{"type": kind, "status": status, "for": "30s"}]
    problem = {"name": "kernel", "when": when, "taint": m.taint("example.com/broken"), "cordon": True, "drain": True}
    return policy(problems=[problem | fields])


def test_a_rule_that_is_not_on_yet_is_rehearsed_from_the_command_line(tmp_path):
    file = write(tmp_path / "cluster.yaml", nodes(2), WEB, m.pdb("web", minAvailable=1), rule(dryRun=True))
    done = taintwise("simulate", "condition", "KernelDeadlock", "n1", "-f", file)
    print(done.out)
    assert done.code == 1
    assert done.out.startswith("Condition KernelDeadlock=True: n1\n")
    for words in (
        "30s  Problem kernel cordons n1.",
        "blocked Deployment default/web",
        "ignores dryRun for the policy's problem kernel",
    ):
        assert words in done.out


def test_the_limits_hold_back_the_second_node():
    cluster = inventory(nodes(3), running(m.deployment("web"), "n1", "n2"), rule())
    result = simulate(cluster, "condition", "n1", "n2", condition="KernelDeadlock")
    assert outcomes(result) == {"web-0": "may-return", "web-1": "stays"}  # n2 has no taint, so it takes pods
    assert moments(result, "maxDisruptedNodes allows 1 node") == [30]


def test_the_status_is_the_one_that_the_rule_looks_for():
    cluster = inventory(nodes(2), WEB, rule("GpuHealthy", "False", dryRun=True))
    assert outcomes(simulate(cluster, "condition", "n1", condition="GpuHealthy")) == {"web-0": "moves"}
    assert outcomes(simulate(cluster, "condition", "n1", condition="GpuHealthy=true")) == {"web-0": "stays"}
    assert simulate_each(cluster, "condition", condition="GpuHealthy").nodes[0].displaced == 1


def test_it_says_why_nothing_acts():
    cluster = inventory(nodes(2), WEB, rule(nodeSelector="gpu"))
    assert assumes(simulate(cluster, "condition", "n1", condition="KernelDedlock"), "did you mean KernelDeadlock=True?")
    assert moments(simulate(cluster, "condition", "n1", condition="KernelDeadlock"), "The policy's problems skip n1")


def test_a_pod_that_is_stuck_on_a_dead_node_gets_the_remedy_and_its_danger():
    cluster = inventory(nodes(2), DB, rule("Ready", "Unknown"))
    for result in (simulate(cluster, "condition", "n1", condition="Ready"), simulate(cluster, "fail", "n1")):
        fate = fates(result)["db-0"]
        assert fate.outcome == "stuck"
        assert "powered off, run: kubectl taint nodes n1 node.kubernetes.io/out-of-service" in fate.reason
        assert "corrupt" in fate.reason


@pytest.mark.parametrize(
    ("condition", "words"),
    [(None, "needs a type"), ("X=yes", "True, False or Unknown"), ("Ready", "the node is healthy")],
)
def test_a_bad_condition_is_refused(condition, words):
    with pytest.raises(InputError, match=words):
        simulate(inventory(nodes(1), WEB), "condition", "n1", condition=condition)


def test_a_drain_that_times_out_is_not_said_to_go_on():
    cluster = inventory(nodes(2), WEB, m.pdb("web", minAvailable=1), rule())
    result = simulate(cluster, "condition", "n1", condition="KernelDeadlock")
    assert ("times out before it can evict" in result.pods[0].reason, moments(result, "never finishes")) == (True, [])


def test_a_problems_own_taint_does_not_name_a_pool():
    broken = m.node("n1", taints=[m.taint("example.com/broken"), m.taint("gpu")])
    assert [node.pool for node in inventory([broken], rule()).single().nodes] == ["gpu"]
