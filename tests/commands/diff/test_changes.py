"""What `diff` reports for a change to workloads, nodes, pools or the policy."""

import pytest

import taintwise
from commands.fix.workbench import BOOTSTRAP, EVERYTHING, TIMED, named, pool_node, write
from controlplane import manifests as m
from support.objects import policy, tainted_pool

PLAIN = [pool_node("plain", name=name) for name in ("a", "b")]
GPU = pool_node("gpu", m.taint("gpu", "true"))
FOR_BOOT = [named(m.NOT_READY), named("node.kubernetes.io/network-unavailable")]
UNINITIALIZED = named("node.cloudprovider.kubernetes.io/uninitialized")
LOST_BOOT = ("boot", "starts on a booting node", "waits for the boot")
INFERRED = {"hostNetwork": True, "priorityClassName": "system-cluster-critical"}


def web(*tolerations, **fields):
    return m.deployment("web", tolerations=list(tolerations) or None, **fields)


def compared(folder, old, new, shared):
    common = [write(folder / "shared.yaml", *shared)] if shared else []
    sides = (
        taintwise.load(write(folder / f"{name}.yaml", *side), common) for name, side in (("old", old), ("new", new))
    )
    return taintwise.diff(*sides)


CHANGES = {
    "nothing that matters": ([web()], [web(labels={"new": "label"})], PLAIN, []),
    "a pool is lost": ([web(named("gpu"))], [web()], [*PLAIN, GPU], [("placement", "gpu, plain", "plain", True)]),
    "a pool is gained": ([web()], [web(named("gpu"))], [*PLAIN, GPU], [("placement", "plain", "gpu, plain", False)]),
    "some of a pool's nodes are lost": (
        [*PLAIN, GPU],
        [PLAIN[0], pool_node("plain", m.taint("retiring"), name="b"), GPU],
        [web(named("gpu"))],
        [("placement", "gpu, plain", "gpu, plain (1 of 2 nodes)", True)],
    ),
    "a new taint on a pool strands it": (
        [tainted_pool("apps")],
        [tainted_pool("apps", m.taint("team"))],
        [web()],
        [("placement", "apps", "nowhere", True)],
    ),
    "a tolerated taint only renames a group of nodes": (
        [m.node("a"), m.node("b")],
        [m.node(name, taints=[m.taint("team")]) for name in "ab"],
        [web(named("team"))],
        [],
    ),
    "a replaced node is no loss": (PLAIN, [pool_node("plain", name=name) for name in "cd"], [web()], []),
    "nor is a cordon": (PLAIN, [PLAIN[0], PLAIN[1] | {"spec": {"unschedulable": True}}], [web()], []),
    "a blanket toleration": (
        [web()],
        [web(*EVERYTHING)],
        PLAIN,
        [
            ("drain", "moves", "may-return", True),
            ("fail", "moves", "stuck", True),
            ("not-ready", "moves", "stuck", True),
        ],
    ),
    "its removal, with no nodes": (
        [web(*EVERYTHING)],
        [web()],
        [],
        [
            ("drain", "may-return", "moves", False),
            ("fail", "stuck", "moves", False),
            ("not-ready", "stuck", "moves", False),
        ],
    ),
    "another timeout": (
        [web()],
        [web(m.toleration(m.UNREACHABLE, seconds=30))],
        PLAIN,
        [("fail", "moves after 300 s", "moves after 30 s", False)],
    ),
    "a loop on a node that is not ready": ([web()], [web(FOR_BOOT[0])], PLAIN, [("not-ready", "moves", "loops", True)]),
    "a declared bootstrap workload can no longer boot": (
        [web(*FOR_BOOT, annotations=BOOTSTRAP, hostNetwork=True)],
        [web(FOR_BOOT[0], annotations=BOOTSTRAP, hostNetwork=True)],
        PLAIN,
        [("boot", "stays", "pending", True)],
    ),
    "so can an inferred one": (
        [web(*FOR_BOOT, **INFERRED)],
        [web(FOR_BOOT[0], **INFERRED)],
        PLAIN,
        [("boot", "stays", "pending", True)],
    ),
    "the cloud's taint counts although no node has it": (
        [web(*FOR_BOOT, UNINITIALIZED, **INFERRED)],
        [web(*FOR_BOOT, **INFERRED)],
        PLAIN,
        [(*LOST_BOOT, True)],
    ),
    "a workload with no role loses a boot taint that it named": (
        [web(UNINITIALIZED)],
        [web()],
        [],
        [(*LOST_BOOT, True)],
    ),
    "a CNI installer loses not-ready": (
        [m.job("install", tolerations=FOR_BOOT, hostNetwork=True)],
        [m.job("install", tolerations=FOR_BOOT[1:], hostNetwork=True)],
        PLAIN,
        [("not-ready", "loops", "moves", False), (*LOST_BOOT, True)],
    ),
    "an agent leaves the host network": (
        [m.daemonset("net", tolerations=EVERYTHING, hostNetwork=True)],
        [m.daemonset("net", tolerations=EVERYTHING)],
        PLAIN,
        [(*LOST_BOOT, True)],
    ),
    "a declared app may drop a boot taint": (
        [web(UNINITIALIZED)],
        [web(annotations={"taintwise.dev/role": "app"})],
        PLAIN,
        [],
    ),
    "an inject entry is dropped from the policy": (
        [policy(inject=[{"match": {"name": "web"}, "tolerations": [named("gpu")]}]), GPU],
        [GPU],
        [web()],
        [("placement", "gpu", "nowhere", True)],
    ),
    "a workload is added": (PLAIN, [*PLAIN, web(*TIMED)], [], [("placement", "absent", "plain", False)]),
}


@pytest.mark.parametrize(("old", "new", "shared", "expected"), CHANGES.values(), ids=CHANGES)
def test_the_changes_that_are_reported(tmp_path, old, new, shared, expected):
    result = compared(tmp_path, old, new, shared)
    found = [(it.aspect, it.before, it.after, it.regression) for each in result.changed for it in each.differences]
    # test_tolerations.py covers the aspect `tolerations`.
    assert [change for change in found if change[0] != "tolerations"] == expected
    assert result.has_regressed == any(change[-1] for change in expected)


@pytest.mark.parametrize("fields", [{}, INFERRED, {"annotations": BOOTSTRAP, "hostNetwork": True}])
def test_what_fix_writes_is_no_regression(tmp_path, fields):
    file = write(tmp_path / "all.yaml", web(*EVERYTHING, **fields), *PLAIN, GPU)
    before = taintwise.load(file)
    taintwise.fix(before, write=True)
    result = taintwise.diff(before, taintwise.load(file))
    assert result.changed
    assert not result.has_regressed


def test_namesakes_are_paired_by_their_files(tmp_path):
    for side, names in (("old", ("prod", "test")), ("new", ("dev", "prod", "test"))):
        for name in names:
            write(tmp_path / side / name / "web.yaml", web(*EVERYTHING) if name == "prod" else web())
    result = taintwise.diff(taintwise.load(tmp_path / "old"), taintwise.load(tmp_path / "new"))
    assert [it.message for each in result.changed for it in each.differences] == ["The workload is new."]
