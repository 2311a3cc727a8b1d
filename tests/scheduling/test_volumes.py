"""Claims that are not bound, attach limits, resizes and declared features, as the commands see them."""

import json

import pytest

import taintwise
from controlplane import manifests as m
from support import storage
from support.objects import node_pool
from support.sources import dump

NODES = [m.node("n1", zone="a"), m.node("n2", zone="b")]
LOCAL = storage.storage_class("local", storage.NO_PROVISIONER)
USES_DATA = m.deployment("web", volumes=storage.mounts("data"))


def stateful_set(class_name=None, size="1Gi", **options):
    made = m.statefulset("db", **options)
    made["spec"]["volumeClaimTemplates"] = [storage.claim("data", class_name, size)]
    return made


def errors(inventory):
    return [finding.message for finding in taintwise.check(inventory).findings if finding.severity == "error"]


@pytest.mark.parametrize(
    ("objects", "schedulable", "words"),
    [
        ([storage.storage_class("disk", waits=False)], False, "example.com has not created its volume"),
        ([storage.storage_class("other")], False, "StorageClass disk does not exist"),
        ([], None, "StorageClass disk is not in the input"),
        ([storage.storage_class("disk", storage.NO_PROVISIONER)], None, "needs an existing PersistentVolume"),
        ([storage.storage_class("disk", zones=["c"])], False, "creates volumes only for nodes with"),
        ([storage.storage_class("disk")], True, "the pod fits on a node now"),
    ],
)
def test_a_pending_claim_is_explained_and_is_no_error_for_check(load, objects, schedulable, words):
    inventory = load(*NODES, USES_DATA, storage.claim("data", "disk", phase="Pending"), *objects)
    answer = taintwise.explain(inventory, "deploy/web")
    assert answer.schedulable is schedulable
    assert words in answer.cause
    assert errors(inventory) == []


def test_an_older_snapshot_does_not_make_a_class_immediate(load):
    old_class, old_claim = storage.storage_class("disk"), storage.claim("data", "disk")
    del old_class["volumeBindingMode"]
    old_class["metadata"]["uid"], old_claim["metadata"]["uid"] = "1", "2"
    answer = taintwise.explain(load(*NODES, USES_DATA, old_class, old_claim), "deploy/web")
    assert answer.schedulable is None
    assert "volumeBindingMode" in answer.cause


@pytest.mark.parametrize("class_name", [None, "gp3", "${CLASS}"])
def test_a_repository_without_storage_classes_gets_an_assumption(load, class_name):
    inventory = load(*NODES, stateful_set(class_name, "${SIZE}"))
    answer = taintwise.explain(inventory, "sts/db")
    assert answer.schedulable is True
    assert any("not bound" in assumption.message for assumption in answer.assumptions)
    assert errors(inventory) == []


def test_a_claim_template_gets_the_newest_default_class(load):
    classes = [storage.storage_class(zone, zones=[zone], is_default=True) for zone in "ab"]
    for made, year in zip(classes, (2020, 2021), strict=True):
        made["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    assert taintwise.explain(load(*NODES, stateful_set(), *classes), "sts/db").feasible_nodes == ("n2",)


def test_a_replica_takes_over_the_claim_that_was_left_for_it(load):
    left = storage.claim("data-db-0", "local", phase="Bound", volumeName="old")
    volumes = [
        storage.volume("old", "local", on=(m.HOSTNAME, "n2"), phase="Bound"),
        storage.volume("free", "local", on=(m.HOSTNAME, "n1")),
    ]
    objects = (*NODES, stateful_set("local"), LOCAL, *volumes)
    assert taintwise.explain(load(*objects), "sts/db").feasible_nodes == ("n1",)
    assert taintwise.explain(load(*objects, left), "sts/db").feasible_nodes == ("n2",)


def test_volumes_that_are_all_taken_stop_a_new_replica_but_are_no_finding(load):
    inventory = load(*NODES, stateful_set("local"), LOCAL, storage.volume("taken", "local", phase="Bound"))
    answer = taintwise.explain(inventory, "sts/db")
    assert answer.schedulable is False
    assert answer.scheduler_message.endswith("2 node(s) didn't find available persistent volumes to bind.")
    assert taintwise.check(inventory).findings == ()


def test_a_manifest_does_not_unbind_the_claim_in_a_dump(tmp_path):
    bound = storage.claim("data", "local", phase="Bound", volumeName="disk")
    disk = storage.volume("disk", "local", on=(m.HOSTNAME, "n2"), phase="Bound")
    (tmp_path / "a-dump.yaml").write_text(dump(*NODES, LOCAL, bound, disk))
    (tmp_path / "b-manifests.yaml").write_text(dump(USES_DATA, storage.claim("data", "local")))
    assert taintwise.explain(taintwise.load(tmp_path), "deploy/web").feasible_nodes == ("n2",)


def test_a_snapshot_keeps_what_binding_needs(load, tmp_path):
    volumes = [
        storage.volume(name, "local", size, on=(m.HOSTNAME, name)) for name, size in (("n1", "1Gi"), ("n2", "5Gi"))
    ]
    original = load(*NODES, stateful_set("local", "2Gi"), LOCAL, *volumes, storage.csi_node("n1", 0))
    (tmp_path / "snapshot.json").write_text(json.dumps(taintwise.snapshot(tmp_path / "objects.yaml").to_dict()))
    answers = [
        taintwise.explain(inventory, "sts/db") for inventory in (original, taintwise.load(tmp_path / "snapshot.json"))
    ]
    assert answers[0].feasible_nodes == ("n2",)
    assert answers[0].groups == answers[1].groups


def test_two_claims_do_not_share_one_local_volume(load):
    volumes = [storage.volume(f"v{at}", "local", on=(m.HOSTNAME, name)) for at, name in enumerate(["n1", "n2", "n2"])]
    claims = [storage.claim(name, "local", phase="Pending") for name in "ab"]
    inventory = load(*NODES, LOCAL, *volumes, *claims, m.deployment("web", volumes=storage.mounts("a", "b")))
    assert taintwise.explain(inventory, "deploy/web").feasible_nodes == ("n2",)


@pytest.mark.parametrize(("zone", "schedulable"), [("a", True), ("b", False)])
def test_a_pool_must_reach_the_allowed_topologies(load, zone, schedulable):
    pool = node_pool("pool", requirements=[{"key": m.ZONE, "operator": "In", "values": [zone]}])
    inventory = load(pool, stateful_set("disk"), storage.storage_class("disk", zones=["a"]))
    assert taintwise.explain(inventory, "sts/db").schedulable is schedulable


def test_a_pool_does_not_settle_a_claim_whose_class_is_unknown(load):
    inventory = load(node_pool("pool"), USES_DATA, storage.claim("data", "disk", phase="Pending"))
    assert taintwise.explain(inventory, "deploy/web").schedulable is None


@pytest.mark.parametrize(("claim_name", "feasible"), [("data", ("n1", "n2")), ("other", ("n2",))])
def test_an_attached_volume_counts_once_against_the_limit(load, claim_name, feasible):
    objects = [*NODES, storage.csi_node("n1", 1), m.deployment("web", volumes=storage.mounts(claim_name))]
    for name in ("data", "other"):
        objects += [storage.volume(name, "", phase="Bound"), storage.claim(name, "", phase="Bound", volumeName=name)]
    objects.append(m.pod("user", node="n1", volumes=storage.mounts("data"), status=m.running()))
    assert taintwise.explain(load(*objects), "deploy/web").feasible_nodes == feasible


@pytest.mark.parametrize(
    ("in_spec", "in_status", "reason", "millicores"),
    [(1, "3", None, 3000), (3, "1", "Deferred", 3000), (30, "1", "Infeasible", 1000), (1, "1000m", None, 1000)],
)
def test_a_pod_that_is_being_resized_holds_the_larger_request(load, in_spec, in_status, reason, millicores):
    status = m.running()
    status["containerStatuses"][0]["resources"] = {"requests": {"cpu": in_status}}
    if reason:
        status["conditions"].append(m.condition("PodResizePending", True, reason=reason))
    (pod,) = load(m.pod("web", node="n1", cpu=in_spec, status=status)).single().pods
    assert pod.template.shape.requests == {"cpu": millicores}


@pytest.mark.parametrize(
    ("feature", "pod_fields", "container_fields"),
    [
        ("RestartAllContainersOnContainerExits", {}, {"restartPolicyRules": [{"action": "RestartAllContainers"}]}),
        ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}, {}),
        ("VolumeBindMountOptions", {}, {"volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}]}),
    ],
)
def test_a_pod_needs_a_node_that_declares_its_features(load, feature, pod_fields, container_fields):
    web = m.deployment("web", containers=[{"name": "app", "image": m.IMAGE, **container_fields}], **pod_fields)
    assert taintwise.explain(load(*NODES, web), "deploy/web").schedulable is None
    new_node = m.node("new")
    new_node["status"]["declaredFeatures"] = [feature]
    assert taintwise.explain(load(*NODES, new_node, web), "deploy/web").feasible_nodes == ("new",)
