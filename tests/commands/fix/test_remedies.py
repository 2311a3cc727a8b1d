"""What `fix` changes, and what it leaves to a person."""

import pytest
import yaml

import taintwise
from commands.fix.workbench import BOOTSTRAP, CONTROL_PLANE, EVERYTHING, TIMED, fixed, named, pool_node, write
from controlplane import manifests as m
from support.objects import policy

PLAIN = pool_node("plain")
GPU = pool_node("gpu", m.taint("gpu", "true"), accelerator="a100")
DB = pool_node("db", m.taint("team", "db", "NoExecute"))
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
FOR_BOOT = [named(m.NOT_READY), named("node.kubernetes.io/network-unavailable"), named(UNINITIALIZED)]
# Without this, a bootstrap workload also keeps every well-known startup taint.
ONLY_CLOUD_STARTUP = policy(cluster={"startupTaints": [UNINITIALIZED]})
CILIUM = "node.cilium.io/agent-not-ready"


def web(*tolerations, **fields):
    return m.deployment("web", tolerations=list(tolerations) or None, **fields)


def waiving(*rules):
    return {f"ignore.taintwise.dev/{rule}": "on purpose" for rule in rules}


FIXED = {
    "a blanket becomes the lasting taints and two timeouts": (
        [web(*EVERYTHING), PLAIN, GPU, DB],
        [named("team", "db", "NoExecute"), named("gpu", "true"), *TIMED],
    ),
    "taints of nodes that it does not select are dropped": (
        [web(*EVERYTHING, nodeSelector={"accelerator": "a100"}), PLAIN, GPU, DB],
        [named("gpu", "true"), *TIMED],
    ),
    "a pool counts although its only node is cordoned": (
        [web(*EVERYTHING), PLAIN, GPU | {"spec": GPU["spec"] | {"unschedulable": True}}],
        [named("gpu", "true"), *TIMED],
    ),
    "a blanket for one effect opens no pool of the other": (
        [web(m.toleration(effect="NoSchedule")), GPU, DB],
        [named("gpu", "true")],
    ),
    "a timed blanket is not at fault and stays": (
        [web(m.toleration(effect="NoSchedule"), m.toleration(seconds=30)), GPU],
        [named("gpu", "true"), m.toleration(seconds=30)],
    ),
    "a timed blanket that was hidden does not evict it from its pool": (
        [web(*EVERYTHING, m.toleration(seconds=30)), DB],
        [named("team", "db", "NoExecute"), m.toleration(seconds=30)],
    ),
    "its own timeout takes effect once the blanket is gone": (
        [web(*EVERYTHING, m.toleration(m.UNREACHABLE, seconds=20)), PLAIN],
        [TIMED[0], m.toleration(m.UNREACHABLE, seconds=20)],
    ),
    "bootstrap keeps boot taints that no node shows": (
        [web(*EVERYTHING, annotations=BOOTSTRAP), PLAIN, ONLY_CLOUD_STARTUP],
        FOR_BOOT + TIMED,
    ),
    "so does an inferred bootstrap role": (
        [web(*EVERYTHING, hostNetwork=True, priorityClassName="system-cluster-critical"), PLAIN, ONLY_CLOUD_STARTUP],
        FOR_BOOT + TIMED,
    ),
    "a remover keeps the startup taint that it removes": (
        [m.deployment("cilium-operator", tolerations=EVERYTHING, hostNetwork=True), PLAIN, ONLY_CLOUD_STARTUP],
        [*FOR_BOOT, m.toleration(CILIUM), *TIMED],
    ),
    "bootstrap keeps the startup taint of an agent that waits for it": (
        [
            web(*EVERYTHING, annotations=BOOTSTRAP, hostNetwork=True),
            PLAIN,
            ONLY_CLOUD_STARTUP,
            m.daemonset("ebs-csi-node", tolerations=EVERYTHING),
        ],
        [*FOR_BOOT, m.toleration("ebs.csi.aws.com/agent-not-ready"), *TIMED],
    ),
    "what a waived finding is about is kept": (
        [web(*EVERYTHING, annotations=waiving("never-fails-over")), PLAIN],
        [named(m.NOT_READY, effect="NoExecute"), named(m.UNREACHABLE, effect="NoExecute")],
    ),
    "a bare pod is not given a timeout, since nothing would replace it": (
        [m.pod("web", tolerations=EVERYTHING), PLAIN],
        [named(m.NOT_READY, effect="NoExecute"), named(m.UNREACHABLE, effect="NoExecute")],
    ),
    "timeouts above a NoExecute blanket need no nodes": (
        [web(m.toleration(effect="NoExecute"))],
        [*TIMED, m.toleration(effect="NoExecute")],
    ),
    "a named failure taint gets the cluster's default seconds": (
        [web(named(m.UNREACHABLE, effect="NoExecute")), policy(cluster={"defaultTolerationSeconds": 60})],
        [m.toleration(m.UNREACHABLE, seconds=60)],
    ),
    "a shadowed entry moves up": (
        [web(m.toleration("k"), m.toleration("k", seconds=5))],
        [m.toleration("k", seconds=5), m.toleration("k")],
    ),
    "spellings are mended": (
        [web({"key": "k", "operator": "equal", "value": True, "efect": "NO_SCHEDULE"})],
        [named("k", "true")],
    ),
    "a misspelt blanket is mended and narrowed at once": (
        [web({"operator": "exists"}), GPU],
        [named("gpu", "true"), *TIMED],
    ),
    "a near miss in the value": ([web(named("gpu", "present")), GPU], [named("gpu", "true")]),
    "a near miss in the effect": ([web(named("team", "db")), DB], [named("team", "db", "NoExecute")]),
    "a typo in the key": (
        [web(named("dedicatd", "a")), pool_node("a", m.taint("dedicated", "a"))],
        [named("dedicated", "a")],
    ),
    "an entry that is of use elsewhere gets a neighbour": (
        [m.daemonset("logs", tolerations=[named("team", "db")]), DB, pool_node("soft", m.taint("team", "db"))],
        [named("team", "db"), named("team", "db", "NoExecute")],
    ),
    "the old control-plane key stays beside the new": (
        [web(named("node-role.kubernetes.io/master")), pool_node("cp", m.taint(CONTROL_PLANE))],
        [named("node-role.kubernetes.io/master"), named(CONTROL_PLANE)],
    ),
    "it already selects the pool": ([web(nodeSelector={"accelerator": "a100"}), PLAIN, GPU], [named("gpu", "true")]),
    "a sibling in its chart has the toleration": (
        [
            web(labels={"release": "shop"}),
            GPU,
            DB,
            m.job("seed", labels={"release": "shop"}, tolerations=[named("gpu")]),
        ],
        [named("gpu", "true")],
    ),
    "a sibling that is fixed in the same run counts": (
        [
            web(labels={"release": "shop"}),
            GPU,
            DB,
            m.job("seed", labels={"release": "shop"}, nodeSelector={"accelerator": "a100"}),
        ],
        [named("gpu", "true")],
    ),
    "a bootstrap workload is let onto a booting node": (
        [web(annotations=BOOTSTRAP, hostNetwork=True), PLAIN],
        FOR_BOOT[:2],
    ),
}


@pytest.mark.parametrize(("objects", "expected"), FIXED.values(), ids=FIXED)
def test_the_list_after_a_fix(tmp_path, objects, expected):
    spec, result = fixed(tmp_path, *objects)
    assert spec["tolerations"] == expected
    assert (result.unfixed, result.errors_remain) == ((), False)


TEAMS = [pool_node(name, m.taint("team", name)) for name in ("team-a", "team-b")]
LEFT = {
    "a blanket without nodes": ([web(*EVERYTHING)], "--assume-no-other-taints"),
    "a blanket whose nodes are not complete": (
        [web(*EVERYTHING), GPU, policy(cluster={"complete": False})],
        "every taint",
    ),
    "a blanket whose pool is not in the input": (
        [web(*EVERYTHING, nodeSelector={"pool": "x"}), GPU],
        "selects no node",
    ),
    "the only pool is dedicated": ([web(), GPU], "--allow-pool"),
    "a label that every node has selects no pool": (
        [web(nodeSelector={"kubernetes.io/os": "linux"}), GPU],
        "--allow-pool",
    ),
    "another team's name is no near miss": ([web(named("team", "team-c")), TEAMS[0]], "--allow-pool"),
    "a near miss for two pools": ([web({"key": "team"}), *TEAMS], "--allow-pool"),
    "a neighbour from another chart": ([web(), GPU, m.deployment("other", tolerations=[named("gpu")])], "--allow-pool"),
    "an agent's gap": ([m.daemonset("logs"), PLAIN, GPU], "--allow-pool"),
    "a toleration that the policy forbids": (
        [web(nodeSelector={"accelerator": "a100"}), GPU, policy(restrict=[{"taint": {"key": "gpu"}}])],
        "forbidden-toleration",
    ),
    "a spelling whose mend would tolerate everything": ([web({"operator": "exists"})], "ignores-cordon"),
    "a spelling whose mend would lose a node": (
        [web({"key": "team", "operator": "Exists", "efect": "NoSchedule"}), PLAIN, DB],
        "keep the workload off node db-1",
    ),
    "a value beside Exists": ([web({"key": "k", "operator": "Exists", "value": "v"})], "Remove the value"),
    "two timeouts for one taint": (
        [web(m.toleration("k", seconds=1), m.toleration("k", seconds=2))],
        "different tolerationSeconds",
    ),
    "not-ready that is named on purpose": ([web(named(m.NOT_READY))], "role: bootstrap"),
}


@pytest.mark.parametrize(("objects", "reason"), LEFT.values(), ids=LEFT)
def test_what_is_not_certain_is_listed_with_the_reason(tmp_path, objects, reason):
    _, result = fixed(tmp_path, *objects)
    assert not result.files
    assert any(reason in each.reason for each in result.unfixed), result.unfixed


@pytest.mark.parametrize(
    "workload",
    [
        m.daemonset("logs", tolerations=EVERYTHING),
        web(*EVERYTHING, annotations={"taintwise.dev/role": "agent"}),
        web(*EVERYTHING, annotations=waiving("ignores-cordon", "never-fails-over", "lands-on-unhealthy-node")),
        web({"key": "k", "efect": "NoSchedule"}, annotations=waiving("unknown-field")),
    ],
)
def test_agents_and_waived_findings_are_left_alone(tmp_path, workload):
    _, result = fixed(tmp_path, workload, PLAIN)
    assert (result.files, result.unfixed) == ((), ())


def test_assuming_no_other_taints_keeps_the_control_plane_and_boot_taints(tmp_path):
    spec, result = fixed(tmp_path, web(*EVERYTHING, annotations=BOOTSTRAP), assume_no_other_taints=True)
    assert spec["tolerations"] == [named(CONTROL_PLANE), named("node-role.kubernetes.io/master"), *FOR_BOOT, *TIMED]
    assert "no-other-taints" in [each.kind for each in result.assumptions]


def test_the_choices_are_listed_and_allow_pool_takes_one(tmp_path):
    _, result = fixed(tmp_path, web(), *TEAMS)
    assert [each.choices for each in result.unfixed] == [("team-a", "team-b")]
    assert result.errors_remain
    spec, _ = fixed(tmp_path, web(), *TEAMS, allow_pools=["team-b"])
    assert spec["tolerations"] == [named("team", "team-b")]
    with pytest.raises(taintwise.InputError, match="no pool teamb; did you mean team-b"):
        fixed(tmp_path, web(), *TEAMS, allow_pools=["teamb"])


def test_a_spread_over_a_tainted_node_gets_a_policy_and_no_toleration(tmp_path):
    hard = {
        "maxSkew": 1,
        "topologyKey": m.HOSTNAME,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    soft = hard | {"topologyKey": m.ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    spec, _ = fixed(tmp_path, web(replicas=3, topologySpreadConstraints=[soft, hard]), PLAIN, GPU)
    assert spec["topologySpreadConstraints"] == [soft, hard | {"nodeTaintsPolicy": "Honor"}]
    assert "tolerations" not in spec


def test_a_hook_follows_the_workload_that_it_is_installed_with(tmp_path):
    hook = m.job("migrate", annotations={"helm.sh/hook": "pre-install"})
    file = write(tmp_path / "all.yaml", web(named("gpu", "true")), hook, GPU, DB)
    result = taintwise.fix(taintwise.load(file))
    assert [(fix.object.name, fix.tolerations[0].key) for fix in result.fixes] == [("migrate", "gpu")]


def test_a_misplaced_list_is_moved_and_then_mended(tmp_path):
    workload = web()
    workload["spec"]["template"]["spec"]["containers"][0]["toleration"] = [{"key": "gpu", "value": True}]
    spec, _ = fixed(tmp_path, workload, GPU)
    assert spec == web({"key": "gpu", "value": "true"})["spec"]["template"]["spec"]


def test_a_nodes_taint_is_mended_before_workloads_are_narrowed(tmp_path):
    spec, result = fixed(
        tmp_path, web(*EVERYTHING), pool_node("gpu", {"key": "gpu", "value": True, "efect": "NO_SCHEDULE"})
    )
    assert yaml.safe_load((tmp_path / "setting.yaml").read_text())["spec"]["taints"] == [m.taint("gpu", "true")]
    assert spec["tolerations"] == [named("gpu", "true"), *TIMED]
    assert not result.errors_remain


def test_a_pools_taint_is_mended(tmp_path):
    def pool(taint):
        return m.manifest("karpenter.sh/v1", "NodePool", "gpu", spec={"template": {"spec": {"taints": [taint]}}})

    fixed(tmp_path, web(named("gpu")), pool(m.taint("gpu", True, "NO_SCHEDULE")))
    assert yaml.safe_load((tmp_path / "setting.yaml").read_text()) == pool(m.taint("gpu", "true"))


def test_a_taint_whose_mend_would_strand_a_workload_is_left(tmp_path):
    _, result = fixed(tmp_path, web(), pool_node("gpu", m.taint("gpu", effect="NO_SCHEDULE")))
    assert not result.files
    assert [each.finding.rule for each in result.unfixed] == ["invalid-taint"]
    assert "(unschedulable) on Deployment/default/web" in result.unfixed[0].reason


@pytest.mark.parametrize(
    "entry",
    [
        {"key": m.NOT_READY, "operator": "Exists", "tolerationSeconds": 120},
        {"key": m.NOT_READY, "operator": "Exists", "efect": "NoExecute", "tolerationSeconds": 120},
        {"key": m.NOT_READY, "operator": "exists", "effect": "NoSchedule", "tolerationSeconds": 120},
        {"key": m.NOT_READY},
        {"operator": "Exists"},
    ],
)
def test_a_boot_toleration_is_kept_however_it_was_spelt(tmp_path, entry):
    operator = m.deployment("net", tolerations=[entry], hostNetwork=True, priorityClassName="system-cluster-critical")
    _, result = fixed(tmp_path, operator, pool_node("general"))
    write(tmp_path / "setting.yaml", m.node("booting", taints=[m.taint(m.NOT_READY)]))
    assert result.files
    assert taintwise.explain(taintwise.load(tmp_path), "deploy/net").feasible_nodes == ("booting",)
