"""descheduler policies and nidhogg configs, from their own spelling to what is done."""

import msgspec
import pytest

from controlplane import manifests as m
from support.controller import RETIRING, agent
from support.objects import policy
from support.reconcile import Harness, node, pod, read_policy
from taintwise.formats.documents import Document
from taintwise.model.errors import InputError
from taintwise.policy.reading import merge_policies, policy_manifest

STRATEGY = "RemovePodsViolatingNodeTaints"
OLD = node("a", taints=[m.taint(RETIRING, "soon")])
APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": m.ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}
        ]
    }
}


def descheduler(strategy=None, evictor=None, plugins=None, **top):
    configs = [{"name": STRATEGY, "args": strategy}, {"name": "DefaultEvictor", "args": evictor}]
    profile = {"name": "p", "pluginConfig": configs, "plugins": plugins or {"deschedule": {"enabled": [STRATEGY]}}}
    return {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile], **top}


def web(name="web", on="a", **options):
    return pod(name, on, **{"owner": m.replicaset("web"), "labels": {"app": "web"}, **options})


def case(name, is_evicted, *objects, strategy=None, evictor=None, **top):
    return pytest.param(descheduler(strategy, evictor, **top), objects, is_evicted, id=name)


SCRATCH = web(volumes=[{"name": "scratch", "emptyDir": {}}])
PREFERS = web(annotations={"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""})
SOFT = node("a", taints=[m.taint(RETIRING, effect="PreferNoSchedule")])
FIT = {"nodeFit": True}
HIGH = m.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100)


@pytest.mark.parametrize(
    ("document", "objects", "is_evicted"),
    [
        case("a cordon's taint counts", True, node("a", taints=[m.taint(m.UNSCHEDULABLE)])),
        case("a node that is not Ready does not", False, node("a", ready=False, taints=[m.taint(RETIRING)])),
        case("nor one outside nodeSelector", False, nodeSelector="pool=x"),
        case("PreferNoSchedule is left out", False, SOFT),
        case("unless included", True, SOFT, strategy={"includePreferNoSchedule": True}),
        case("excluded by key and value", False, strategy={"excludedTaints": [f"{RETIRING}=soon"]}),
        case("not included", False, strategy={"includedTaints": ["other"]}),
        case("an empty includedTaints includes none", False, strategy={"includedTaints": []}),
        case("namespace excluded", False, strategy={"namespaces": {"exclude": ["default"]}}),
        case("namespace included", True, strategy={"namespaces": {"include": ["default"]}}),
        case("labels differ", False, strategy={"labelSelector": {"matchLabels": {"app": "db"}}}),
        case("the evictor's labels differ", False, evictor={"labelSelector": {"matchLabels": {"app": "db"}}}),
        case("local storage is protected", False, SCRATCH),
        case("unless switched off", True, SCRATCH, evictor={"evictLocalStoragePods": True}),
        case("in either way", True, SCRATCH, evictor={"podProtections": {"defaultDisabled": ["PodsWithLocalStorage"]}}),
        case("a DaemonSet's pod is protected", False, web(owner=agent())),
        case("a running bare pod always is", False, web(owner=None), evictor={"evictFailedBarePods": True}),
        case("but not if annotated", True, web(owner=None, annotations={"descheduler.alpha.kubernetes.io/evict": ""})),
        case("other tools' annotations mean nothing", True, web(annotations={"karpenter.sh/do-not-disrupt": "true"})),
        case("its own is only a preference", True, PREFERS),
        case("unless mandatory", False, PREFERS, evictor={"noEvictionPolicy": "Mandatory"}),
        case("at the threshold", False, web(priority=100), HIGH, evictor={"priorityThreshold": {"name": "high"}}),
        case("below it", True, web(priority=99), evictor={"priorityThreshold": {"value": 100}}),
        case("too few replicas", False, evictor={"minReplicas": 2}),
        case("enough of them", True, web("other", "b"), evictor={"minReplicas": 2}),
        case("too young", False, web(born=-60), evictor={"minPodAge": "2m"}),
        case("no budget", False, evictor={"ignorePodsWithoutPDB": True}),
        case("a budget", True, m.pdb("web", minAvailable=0), evictor={"ignorePodsWithoutPDB": True}),
        case(
            "namespace labels match",
            True,
            m.namespace("default", labels={"team": "x"}),
            evictor={"namespaceLabelSelector": {"matchLabels": {"team": "x"}}},
        ),
        case("no room", False, web(cpu=5), evictor=FIT),
        case(
            "a cordon is never tolerated",
            False,
            node("b", unschedulable=True),
            web(tolerations=[m.toleration(m.UNSCHEDULABLE)]),
            evictor=FIT,
        ),
        case("repelled on the node", False, node("b", zone="z"), web(affinity=APART), web("other", "b"), evictor=FIT),
        case(
            "but not from the rest of the zone",
            True,
            *(node(name, zone="z") for name in "bc"),
            web(affinity=APART),
            web("other", "b"),
            evictor=FIT,
        ),
    ],
)
def test_it_picks_the_pods_that_descheduler_does(document, objects, is_evicted):
    assert Harness(document, OLD, node("b"), web(), *objects).evicted == ["web"] * is_evicted
    assert read_policy(policy_manifest_as_data(document)) == read_policy(document)


def policy_manifest_as_data(document):
    return msgspec.json.decode(msgspec.json.encode(policy_manifest(read_policy(document))))


@pytest.mark.parametrize(
    ("caps", "count"),
    [
        ({}, 9),
        ({"maxNoOfPodsToEvictPerNode": 2}, 6),
        ({"maxNoOfPodsToEvictPerNamespace": 4}, 4),
        ({"maxNoOfPodsToEvictTotal": 0}, 0),
    ],
)
def test_only_its_caps_hold_it_back_and_node_fit_reserves_nothing(caps, count):
    nodes = [node(name, cpu=16, taints=[m.taint(RETIRING)]) for name in "acd"]
    pods = [web(f"{name}{number}", name, cpu=4) for name in "acd" for number in range(3)]
    cluster = Harness(descheduler(evictor=FIT, **caps), *nodes, node("b", cpu=4), *pods)
    assert len(cluster.evicted) == count
    assert not any(each.annotations for each in cluster.state.nodes.values())
    assert len(cluster.wait(300).evicted) == min(2 * count, 9)


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (descheduler(plugins={"balance": {"enabled": ["LowNodeUtilization"]}}), "LowNodeUtilization"),
        (descheduler(plugins={"deschedule": {"enabled": [STRATEGY, "PodLifeTime"]}}), "PodLifeTime"),
        (descheduler(gracePeriodSeconds=5), "gracePeriodSeconds"),
        (descheduler(evictor={"podProtections": {"config": {}}}), "config"),
        (descheduler(strategy={"includedTaint": []}), "includedTaint "),
        (descheduler(strategy={"includedTaints": ["a"], "excludedTaints": ["b"]}), "only one of"),
        (descheduler(apiVersion="descheduler/v1alpha1"), "v1alpha2"),
        (
            descheduler(evictor={"labelSelector": {"matchLabels": {"tier": None}}}),
            "matchLabels.tier: a value is missing",
        ),
        (policy(evict={"taints": ["*"], "nodeSelector": None}), "nodeSelector: a value is missing"),
        (policy(evict={"taints": ["*"], "nodeSelector": {"pool": None}}), "nodeSelector: a value is missing"),
        ({"daemonsets": [{"name": "a b", "namespace": "c"}]}, "converts to an invalid Policy: gates.0..taint.key"),
        ({"daemonsets": [{"name": "a"}]}, "namespace"),
        ({"daemonsets": [], "nodeSelector": ["a in"]}, "not a label selector"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(document, named):
    with pytest.raises(InputError, match=named):
        read_policy(document)


def test_a_second_descheduler_policy_does_not_replace_the_first_in_silence():
    (warning,) = merge_policies([Document.of_data(descheduler()) for _ in range(2)]).warnings
    assert "the evict profiles in this file replace the profiles in" in warning


def test_a_descheduler_policy_cannot_turn_off_the_limits_of_our_own_evict():
    with pytest.raises(InputError, match="cannot be combined"):
        read_policy(policy(evict={"taints": ["*"]}), descheduler())


NIDHOGG = {"daemonsets": [{"name": "agent", "namespace": "default"}]}


def test_a_nidhogg_config_adopts_its_taints_and_writes_both_forks_annotations():
    config = NIDHOGG | {"taintNamePrefix": "example.com", "taintRemovalDelayInSeconds": 5}
    cluster = Harness(config, agent(), node("a", ready=False, taints=[m.taint("example.com/default.agent")]))
    assert cluster.put(pod("agent-a", "a", owner=agent())).wait(4).taints() == ["example.com/default.agent:NoSchedule"]
    assert cluster.wait(1).taints() == []
    written = dict(cluster.state.nodes["a"].annotations)
    assert (
        written["nidhogg.uswitch.com/first-time-ready"] == written["example.com/ready-since"] == "2027-01-15T08:00:05Z"
    )
    assert cluster.wait(60).delete("agent-a").taints() == ["example.com/default.agent:NoSchedule"]
    assert cluster.state.nodes["a"].annotations["example.com/ready-since"] == written["example.com/ready-since"]


def test_several_nidhogg_selectors_are_anded_with_a_warning():
    loaded = merge_policies([Document.of_data(NIDHOGG | {"nodeSelector": ["a=b", "!c"], "taintEffect": "NoExecute"})])
    (gate,) = loaded.policy.gates
    assert (str(gate.node_selector), str(gate.taint)) == ("a=b,!c", "nidhogg.uswitch.com/default.agent:NoExecute")
    assert "only the last" in loaded.warnings[0]
