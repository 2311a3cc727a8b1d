"""What the commands make of DRA, and where they say unknown. Allocation itself is proven in tests/proof."""

import json

import pytest

import taintwise
from commands.explain.support import ask, stored, write
from commands.simulate.clusters import assumes, inventory, nodes, outcomes, pool, running
from controlplane import manifests as m
from proof.device_scenarios import DRIVERS, SERVED, claim, classes, resource_slice, taint_rule
from taintwise.commands.snapshot import snapshot
from taintwise.model.devices import Device, DeviceId
from taintwise.model.frozen import FrozenMap
from taintwise.scheduling.devices.selectors import matches_selectors

VERSION = (1, 34)
CLASSES = list(classes(VERSION))
HOT = m.taint("example.com/hot")
CLAIMS = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
TRAIN = m.deployment("train", resourceClaims=CLAIMS, tolerations=[m.toleration("example.com/hot")])


def gpus(node, count=1, **fields):
    devices = [{"name": f"d{number}", **fields} for number in range(count)]
    return resource_slice(VERSION, DRIVERS[0], node, devices, nodeName=node)


def template(constraints=None, **request):
    devices = {
        "requests": [{"name": "r", "exactly": {"deviceClassName": "gpu", **request}}],
        "constraints": constraints,
    }
    return m.manifest(
        "resource.k8s.io/v1", "ResourceClaimTemplate", "one", "default", spec={"spec": {"devices": devices}}
    )


def allocated(pod, node, tolerations=None):
    result = {"driver": DRIVERS[0], "pool": node, "device": "d0", "tolerations": tolerations}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"resource": "pods", "name": pod}]}
    return claim(VERSION, f"{pod}-gpu", "default", {"exactly": {"deviceClassName": "gpu"}}) | {"status": status}


def findings(*objects):
    return [each for each in taintwise.check(inventory(*objects)).findings if each.rule == "unschedulable"]


@pytest.mark.parametrize("devices", [[gpus("n1", taints=[HOT])], [gpus("n1"), taint_rule("r", HOT, pool="n1")]])
def test_only_the_claim_can_tolerate_a_device_taint(tmp_path, devices):
    cluster = [*nodes(1), *CLASSES, *devices, TRAIN]
    (finding,) = findings(*cluster, template())
    assert "device taint example.com/hot:NoSchedule" in finding.message
    answer = ask(tmp_path, "deploy/train", *cluster, template())
    assert "ResourceClaim's request" in answer.remedies[0]
    assert "may fit on a new node" in answer.autoscaler
    assert not findings(*cluster, template(tolerations=[m.toleration("example.com/hot")]))


def test_a_taint_with_the_effect_none_does_nothing(tmp_path):
    devices = gpus("n1", taints=[m.taint("example.com/hot", effect="None")])
    assert ask(tmp_path, "deploy/train", *nodes(1), *CLASSES, devices, template(), TRAIN).schedulable


def test_v1beta1_is_read_too(tmp_path):
    devices = resource_slice(VERSION, DRIVERS[0], "n1", [{"name": "d0", "basic": {"taints": [HOT]}}], nodeName="n1")
    old = template()
    old["spec"]["spec"]["devices"]["requests"] = [{"name": "r", "deviceClassName": "gpu"}]
    objects = [each | {"apiVersion": "resource.k8s.io/v1beta1"} for each in (devices, old, *CLASSES)]
    assert "example.com/hot" in ask(tmp_path, "deploy/train", *nodes(1), *objects, TRAIN).cause


CEL = [{"cel": {"expression": "device.capacity['gpu.example.com'].memory.compareTo(quantity('4Gi')) >= 0"}}]
NO_SELECTOR = m.manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", "r", spec={"taint": HOT})


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([*CLASSES, gpus("n1")], "ResourceClaimTemplate one is not in the input"),
        ([gpus("n1"), template()], "DeviceClass gpu is not in the input"),
        ([*CLASSES, template()], "no ResourceSlice"),
        ([*CLASSES, gpus("n1"), template(selectors=CEL)], "CEL"),
        ([*CLASSES, gpus("n1"), template([{"matchAttribute": "a/b"}])], "constraints"),
        ([*CLASSES, gpus("n1", allowMultipleAllocations=True), template(count=2)], "shared or partitioned"),
        ([*CLASSES, gpus("n1", consumesCounters=[{"counterSet": "a"}]), template()], "shared or partitioned"),
        ([*CLASSES, gpus("n1"), template(), NO_SELECTOR], "DeviceTaintRule"),
    ],
)
def test_what_is_not_modelled_or_not_in_the_input_is_unknown_and_said(tmp_path, objects, words):
    answer = ask(tmp_path, "deploy/train", *nodes(1), *objects, TRAIN)
    assert (answer.schedulable, answer.feasible_nodes) == (None, ())
    assert words in answer.summary
    loaded = inventory(nodes(1), objects, TRAIN)
    assert assumes(taintwise.check(loaded), words)
    assert not findings(nodes(1), objects, TRAIN)
    assert taintwise.matrix(loaded).tables[0].rows[0].cells[0].answer == "unknown"


def test_a_node_with_no_device_is_refused_whatever_is_unknown(tmp_path):
    answer = ask(tmp_path, "deploy/train", *nodes(2), *CLASSES, gpus("n1"), template(selectors=CEL), TRAIN)
    assert [(group.nodes, bool(group.blockers)) for group in answer.groups] == [(("n1",), False), (("n2",), True)]


def test_the_devices_of_a_pool_are_unknown():
    assert taintwise.explain(inventory(pool("gpu"), CLASSES, template(), TRAIN), "deploy/train").schedulable is None


def asking(resource):
    return m.deployment("train", containers=[{"name": "app", "resources": {"limits": {resource: 1}}}])


@pytest.mark.parametrize(
    ("resource", "objects", "schedulable"),
    [
        (SERVED, [*CLASSES, gpus("n1")], True),
        ("deviceclass.resource.kubernetes.io/gpu", [*CLASSES, gpus("n1")], True),
        (SERVED, [*CLASSES, gpus("n1", taints=[HOT])], False),
        ("example.com/fpga", [*CLASSES, gpus("n1")], False),
        (SERVED, [gpus("n1")], None),
        (SERVED, CLASSES, None),
        (
            SERVED,
            [m.pod("old", status={"extendedResourceClaimStatus": {"requestMappings": [{"resourceName": SERVED}]}})],
            None,
        ),
        (SERVED, [], False),
    ],
)
def test_a_device_class_serves_an_extended_resource(tmp_path, resource, objects, schedulable):
    assert ask(tmp_path, "deploy/train", *nodes(1), *objects, asking(resource)).schedulable is schedulable


def test_a_running_pod_that_shows_no_claim_holds_no_device(tmp_path):
    old = stored("old", node="n1", containers=asking(SERVED)["spec"]["template"]["spec"]["containers"])
    assert ask(tmp_path, "deploy/train", *nodes(1), *CLASSES, gpus("n1"), old, asking(SERVED)).schedulable
    old["status"]["extendedResourceClaimStatus"] = {"requestMappings": [{"resourceName": SERVED}]}
    assert ask(tmp_path, "deploy/train", *nodes(1), *CLASSES, gpus("n1"), old, asking(SERVED)).schedulable is False


def test_replacements_use_devices_up():
    train = running(m.deployment("train", resourceClaims=CLAIMS), "n1", "n1", "n2")
    cluster = inventory(nodes(2), CLASSES, gpus("n1", 2), gpus("n2", 2), template(), train, allocated("train-2", "n2"))
    assert sorted(outcomes(taintwise.simulate(cluster, "drain", "n1")).values()) == ["moves", "pending"]


def test_a_running_pod_is_not_in_its_own_way_and_a_snapshot_keeps_that(tmp_path):
    pods = [stored(name, node=node, resourceClaims=CLAIMS) for name, node in [("old", "n1"), ("new", None)]]
    file = write(tmp_path, *nodes(1), *CLASSES, gpus("n1"), template(), allocated("old", "n1"), *pods)
    kept = tmp_path / "snapshot.json"
    kept.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": snapshot([str(file)]).items}))
    for loaded in map(taintwise.load, (file, kept)):
        assert [taintwise.explain(loaded, f"pod/{name}").schedulable for name in ("old", "new")] == [True, False]


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("device.driver == 'a.io' && device.attributes['a.io'].type == 'gpu'", True),
        ('device.attributes["a.io"]["type"] != "gpu"', False),
        ("device.attributes['a.io'].shared == true", True),
        ("device.attributes['a.io'].shared == 1", None),
        ("device.attributes['a.io'].absent == 'x'", None),
        ("device.driver == 'b.io' && size(device.driver) > 1", False),
        ("device.driver == 'a.io' && size(device.driver) > 1", None),
        ("true || true && device.driver == 'b.io'", None),
        ("!(true && device.driver == 'b.io' && true)", None),
        ("'&& device.driver == \"b.io\" &&' != ''", None),
        ("", None),
    ],
)
def test_cel_is_judged_only_where_it_is_understood(expression, answer):
    device = Device(id=DeviceId("a.io", "p", "d"), attributes=FrozenMap({"a.io/type": "gpu", "a.io/shared": True}))
    assert matches_selectors(device, [expression]) is answer


@pytest.mark.parametrize("kind", ["DeviceTaintrule", "DeviceTaintRule.", "DeviceTaintRules"])
def test_a_rule_whose_kind_is_misspelt_is_not_passed_over(tmp_path, kind):
    (error,) = taintwise.load(write(tmp_path, taint_rule("r", HOT, pool="n1") | {"kind": kind})).errors
    assert "did you mean DeviceTaintRule?" in str(error)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"deviceSelector": {"pool": "n1", "devise": "gpu-0"}}, "has no field devise; did you mean device?"),
        ({"deviceSelector": {"nodeName": "n1"}}, "spec.deviceSelector has no field nodeName"),
        ({"deviceselector": {"pool": "n1"}}, "did you mean deviceSelector?"),
        ({"deviceSelector": {}, "pool": "n1"}, "spec has no field pool"),
    ],
)
def test_a_slip_in_a_selector_does_not_widen_the_rule(tmp_path, spec, said):
    rule = taint_rule("r", HOT) | {"spec": spec | {"taint": HOT}}
    (error,) = taintwise.load(write(tmp_path, rule)).errors
    assert said in str(error)


def test_a_stored_rule_may_have_fields_of_a_later_release(tmp_path):
    rule = taint_rule("r", HOT, pool="n1", later="x")
    rule["metadata"]["uid"] = "1"
    assert not taintwise.load(write(tmp_path, rule)).errors


@pytest.mark.parametrize("taint", [HOT | {"effect": "noexecute"}, {"key": "a"}, None])
def test_a_slip_in_a_device_taint_is_not_a_taint_that_does_nothing(tmp_path, taint):
    for written in (taint_rule("r", taint, pool="n1"), gpus("n1", taints=[taint])):
        (error,) = taintwise.load(write(tmp_path, written)).errors
        assert "a device taint needs a key" in str(error)
