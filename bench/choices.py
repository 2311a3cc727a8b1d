"""Whether an imported policy evicts the very pods that descheduler does, on a small cluster of awkward cases."""

from bench.live import LoadedCluster
from bench.programs import descheduler_pass, descheduler_policy, taintwise_pass
from bench.rows import Row, expect
from controlplane import ControlPlane
from controlplane import manifests as m

_OLD, _SOFT = m.taint("example.com/old", "yes"), m.taint("example.com/soft", effect="PreferNoSchedule")
_NODES = {
    "old": {"taints": [_OLD]},
    "other-value": {"taints": [m.taint(_OLD["key"], "no")]},
    "two-taints": {"taints": [_OLD, m.taint("example.com/kept")]},
    "soft": {"taints": [_SOFT], "labels": {"tier": "soft"}},
    "no-execute": {"taints": [m.taint("example.com/gone", effect="NoExecute")]},
    "cordoned": {"taints": [m.taint(m.UNSCHEDULABLE)], "unschedulable": True, "labels": {"tier": "cordoned"}},
    "not-ready": {"taints": [_OLD], "ready": False, "labels": {"tier": "not-ready"}},
    "free": {"labels": {"tier": "free"}, "zone": "a", "allocatable": {"example.com/gpu": "1"}},
    "free-too": {"labels": {"tier": "free-too"}, "zone": "a"},
}
_NOT_TIER = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}]}
_BY_NAME = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["old"]}]}]}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _avoiding(topology_key):
    term = {"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": "resident"}}}
    return {"podAntiAffinity": {_REQUIRED: [term]}}


def _using(**resources):
    return [{"name": "app", "image": m.IMAGE, "resources": resources}]


_PODS = {
    "plain": {},
    "labelled": {"labels": {"move": "yes"}},
    "elsewhere": {"namespace": "other"},
    "bare": {"owner": None},
    "daemon": {"owner": m.daemonset("agent")},
    "job": {"owner": m.job("batch")},
    "only-replica": {"owner": "its own"},
    "mirror": {"annotations": {"kubernetes.io/config.mirror": "1"}},
    "from-file": {"annotations": {"kubernetes.io/config.source": "file"}},
    "forced": {"owner": None, "annotations": {"descheduler.alpha.kubernetes.io/evict": ""}},
    "reluctant": {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}},
    "empty-dir": {"volumes": [{"name": "data", "emptyDir": {}}]},
    "host-path": {"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]},
    "claim": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
    "high": {"priorityClassName": "high"},
    "critical": {"priorityClassName": "system-cluster-critical"},
    "tolerant": {"tolerations": [m.toleration(**_OLD)]},
    "wrong-effect": {"tolerations": [m.toleration(_OLD["key"], effect="NoExecute")]},
    "blanket": {"tolerations": [m.toleration()]},
    "starting": {"status": {"phase": "Pending"}},
    "failed": {"status": {"phase": "Failed"}},
    "failed-bare": {"status": {"phase": "Failed"}, "owner": None},
    "succeeded": {"status": {"phase": "Succeeded"}},
    "huge": {"cpu": 100},
    "gpu": {"containers": _using(limits={"example.com/gpu": "1"})},
    "two-gpus": {"containers": _using(limits={"example.com/gpu": "2"})},
    "not-tier": {"affinity": {"nodeAffinity": {_REQUIRED: _NOT_TIER}}},
    "by-name": {"affinity": {"nodeAffinity": {_REQUIRED: _BY_NAME}}},
    "avoids-host": {"nodeSelector": {"tier": "free"}, "affinity": _avoiding(m.HOSTNAME)},
    "avoids-zone": {"nodeSelector": {"tier": "free-too"}, "affinity": _avoiding(m.ZONE)},
    **{f"wants-{tier}": {"nodeSelector": {"tier": tier}} for tier in ("soft", "cordoned", "not-ready", "absent")},
}
_UNPROTECTED = ["DaemonSetPods", "PodsWithLocalStorage", "SystemCriticalPods", "FailedBarePods"]
_MOVE = {"matchLabels": {"move": "yes"}}
_POLICIES = [
    {},
    {"evictor": {"nodeFit": True}},
    {"evictor": {"nodeFit": True, "nodeSelector": "tier=free"}},
    {"evictor": {"nodeFit": True}, "nodeSelector": "tier!=free"},
    {"evictor": {"nodeFit": True, "podProtections": {"defaultDisabled": _UNPROTECTED}}},
    {"evictor": {"podProtections": {"extraEnabled": ["PodsWithPVC"]}, "noEvictionPolicy": "Mandatory"}},
    {"evictor": {"evictLocalStoragePods": True, "evictDaemonSetPods": True, "evictFailedBarePods": True}},
    {"evictor": {"evictSystemCriticalPods": True, "ignorePvcPods": True}},
    {"evictor": {"ignorePodsWithoutPDB": True}},
    {"evictor": {"priorityThreshold": {"value": 1000}}},
    {"evictor": {"priorityThreshold": {"name": "high"}}},
    {"evictor": {"minReplicas": 2}},
    {"evictor": {"minPodAge": "1h"}},
    {"evictor": {"labelSelector": _MOVE}},
    {"evictor": {"namespaceLabelSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}},
    {"strategy": {"includePreferNoSchedule": True}},
    {"strategy": {"excludedTaints": [_OLD["key"], m.UNSCHEDULABLE]}},
    {"strategy": {"excludedTaints": ["example.com/old=yes"]}},
    {"strategy": {"includedTaints": ["example.com/old=no", _SOFT["key"]], "includePreferNoSchedule": True}},
    {"strategy": {"namespaces": {"exclude": ["default"]}}},
    {"strategy": {"labelSelector": _MOVE}},
    {"nodeSelector": "!tier"},
]


def rows(setting):
    if not setting.descheduler:
        return
    total = 0
    with ControlPlane() as plane:
        cluster = LoadedCluster(plane, _objects())
        cluster.load()
        for sections in _POLICIES:
            policy = descheduler_policy(setting.folder, **sections)
            descheduler_pass(setting.descheduler, cluster, policy)
            theirs = cluster.take_evicted()
            taintwise_pass(cluster, policy)
            expect(f"the evictions under {sections}", cluster.take_evicted(), theirs)
            total += len(theirs)
    yield Row(f"evictions under {len(_POLICIES)} policies / descheduler", "pods", total, total, "the same pods", True)


def _objects():
    yield m.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000)
    # Unlike descheduler, taintwise evicts a Job's pod only if the Job has retries left.
    job = m.job("batch")
    job["spec"]["backoffLimit"] = 100
    yield job
    yield m.pod("resident", node="free", labels={"app": "resident"}, status=m.running())
    for node, options in _NODES.items():
        yield m.node(node, **options)
        for kind, differences in _PODS.items() if not node.startswith("free") else ():
            pod = {"owner": m.replicaset("web"), "status": m.running()} | differences
            if pod["owner"] == "its own":
                pod["owner"] = m.replicaset(f"alone-on-{node}")
            yield m.pod(f"{kind}-on-{node}", node=node, **pod)
