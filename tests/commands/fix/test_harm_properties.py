"""Seeded workloads and pools: after a fix, a workload can still go wherever it needed to go.

The test knows the true cluster, and shows `fix` only a part of it. The oracle below is plain Python on the manifests,
and shares no code with taintwise.
"""

from dataclasses import dataclass
from random import Random

import pytest
import yaml

import taintwise
from commands.fix.workbench import BOOTSTRAP, write
from controlplane import manifests as m

GPU = "nvidia.com/gpu"
UNINITIALIZED = m.taint("node.cloudprovider.kubernetes.io/uninitialized", "true")
POOL_TAINTS = [m.taint("team", "a"), m.taint("team", "b", "NoExecute"), m.taint("spot"), m.taint(GPU, "present")]
BOOT_TAINTS = [
    UNINITIALIZED,
    m.taint("node.kubernetes.io/network-unavailable"),
    m.taint("node.cilium.io/agent-not-ready", "true", "NoExecute"),
    m.taint("node.cluster.x-k8s.io/uninitialized"),
]
ENTRIES = [
    *[m.toleration()] * 4,
    m.toleration(effect="NoSchedule"),
    m.toleration(effect="NoExecute"),
    m.toleration(m.NOT_READY),
    m.toleration(m.UNREACHABLE, effect="NoExecute"),
    m.toleration(UNINITIALIZED["key"], "true"),
    m.toleration("team"),
    m.toleration("teem", "a"),
    m.toleration(GPU, "true"),
    {"key": "team", "operator": "Exists", "efect": "NoSchedule"},
]


@dataclass
class Pool:
    name: str
    taints: list
    zone: str
    cpu: int
    has_gpu: bool
    is_hidden: bool

    def node(self):
        labels = {"agentpool": self.name}
        allocatable = {GPU: "1"} if self.has_gpu else None
        return m.node(
            self.name, labels=labels, taints=self.taints, zone=self.zone, cpu=str(self.cpu), allocatable=allocatable
        )


def stays_on(spec, taints):
    """Whether a pod can be scheduled past these taints, and is never evicted by them."""
    for taint in taints:
        for entry in spec.get("tolerations") or []:
            has_key = entry.get("key") in (None, taint["key"])
            has_value = entry["operator"] == "Exists" or entry.get("value") == taint.get("value")
            if has_key and has_value and entry.get("effect") in (None, taint["effect"]):
                if "tolerationSeconds" in entry:
                    return False
                break
        else:
            return False
    return True


def can_run(spec, pool):
    limits = spec["containers"][0]["resources"]["limits"]
    labels = {"agentpool": pool.name, m.ZONE: pool.zone}
    has_room = limits["cpu"] <= pool.cpu and (pool.has_gpu or GPU not in limits)
    return has_room and spec["nodeSelector"].items() <= labels.items()


def random_pool(random, number):
    taints = random.sample(POOL_TAINTS, random.randint(0, 2))
    is_hidden = number > 0 and random.random() < 0.5
    return Pool(f"p{number}", taints, random.choice("ab"), random.choice([4, 32]), random.random() < 0.3, is_hidden)


def random_workload(random, name, pools):
    limits = {"cpu": random.choice([1, 1, 16])}
    if random.random() < 0.25:
        limits[GPU] = 1
    fields = {
        "containers": [{"name": "app", "image": "app", "resources": {"limits": limits}}],
        "nodeSelector": random.choice([{}, {}, {"agentpool": random.choice(pools).name}, {m.ZONE: "b"}]),
        "tolerations": random.sample(ENTRIES, random.randint(1, 3)),
    }
    if random.random() < 0.35:
        fields["hostNetwork"] = True
        fields |= random.choice([{}, {"annotations": BOOTSTRAP}, {"priorityClassName": "system-node-critical"}])
    return random.choice([m.deployment, m.statefulset, m.job])(name, **fields)


def assert_no_harm(before, after, pools, has_autoscaler):
    possible = [pool for pool in pools if can_run(before, pool) and stays_on(before, pool.taints)]
    visible = [pool for pool in possible if not pool.is_hidden]
    # A hidden pool is needed if no visible pool would do, or if an autoscaler may start it for the workload.
    for pool in possible if has_autoscaler or not visible else visible:
        assert stays_on(after, pool.taints), f"lost pool {pool}"
    if before.get("hostNetwork"):
        for taints in ([m.taint(m.NOT_READY)], *([taint] for taint in BOOT_TAINTS)):
            assert stays_on(after, taints) or not stays_on(before, taints), f"lost the booting node with {taints}"


def fixes_in_sample(folder, seed):
    random = Random(seed)
    pools = [random_pool(random, number) for number in range(random.randint(2, 5))]
    workloads = [random_workload(random, f"w{number}", pools) for number in range(5)]
    has_autoscaler = random.random() < 0.25
    cluster = [pool.node() for pool in pools if not pool.is_hidden]
    if has_autoscaler:
        cluster.append(m.deployment("cluster-autoscaler"))
    file = write(folder / "apps.yaml", *workloads)
    result = taintwise.fix(taintwise.load(file, write(folder / "cluster.yaml", *cluster)), write=True)
    for written, fixed in zip(workloads, yaml.load_all(file.read_text(), yaml.CSafeLoader), strict=True):
        before, after = written["spec"]["template"]["spec"], fixed["spec"]["template"]["spec"]
        try:
            assert_no_harm(before, after, pools, has_autoscaler)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {before} became {after.get('tolerations')}") from error
    return sum(
        any("only the tolerations that the workload needs" in step for step in fix.steps) for fix in result.fixes
    )


@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(80, 1500), marks=pytest.mark.conformance)])
def test_a_fix_keeps_hidden_pools_and_booting_nodes_open(tmp_path, seeds):
    narrowed = sum(fixes_in_sample(tmp_path, seed) for seed in seeds)
    # Doing nothing would also be harmless, so the safe narrowings must still be made.
    assert narrowed > len(seeds)
