"""What `drain` says before it acts, on dumps."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from typer import Exit

from controlplane import manifests as m
from support.owners import custom_owner, job
from support.reconcile import node, pod
from taintwise.cli.drain import drain
from taintwise.model.errors import InputError


def running(workload, *nodes, ready=True):
    """The workload, and a pod of it on each of the nodes."""
    name, template = workload["metadata"]["name"], workload["spec"]["template"]
    labels, owner = template["metadata"]["labels"], workload
    if workload["kind"] == "Deployment":
        labels, owner = labels | {"pod-template-hash": "x1"}, m.replicaset(f"{name}-x1")
    pods = [pod(f"{name}-{at}", on, owner=owner, labels=labels, ready=ready) for at, on in enumerate(nodes)]
    return [workload, *(each | {"spec": each["spec"] | template["spec"]} for each in pods)]


@pytest.fixture
def rehearse(tmp_path, capsys):
    def run(objects, *targets, output="json", **options):
        nodes = [] if any(each["kind"] == "Node" for each in objects) else [node(name) for name in "abc"]
        (dump := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": [*nodes, *objects]}))
        with pytest.raises(Exit) as ended:
            drain(list(targets or "a"), files=[str(dump)], dry_run="client", output=output, **options)
        text = capsys.readouterr().out
        assert ended.value.exit_code == ('"refused": true' in text or "Refused" in text)
        return json.loads(text) if output == "json" else text

    return run


def risks(report):
    return sorted({each["outcome"] for each in report["risks"] if not each["accepted"]})


def steps(report):
    return [f"{each['action']} {each['pod'] or each['node']}".replace("default/", "") for each in report["actions"]]


def claim(mode):
    spec = {"accessModes": [mode], "volumeName": "disk"}
    return [
        m.manifest("v1", "PersistentVolumeClaim", "data", "default", spec=spec),
        m.manifest("v1", "PersistentVolume", "disk", spec={}),
    ]


MOUNTS = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
SCRATCH = [{"name": "tmp", "emptyDir": {}}]
RECREATED = m.deployment("web")
RECREATED["spec"]["strategy"] = {"type": "Recreate"}


@pytest.mark.parametrize(
    ("objects", "outcome", "flags"),
    [
        (running(m.deployment("web", nodeSelector={m.HOSTNAME: "a"}), "a"), "pending", {"accept": ["pending"]}),
        ([*running(m.deployment("web"), "a"), m.pdb("web", minAvailable=1)], "blocked", {"keep_available": True}),
        ([pod("bare", "a")], "lost", {"force": True}),
        (running(m.deployment("web", tolerations=[m.toleration()]), "a"), "may-return", {"accept": ["may-return"]}),
        (running(m.deployment("web", replicas=2), "a"), "all-down", {"keep_available": True}),
        (running(m.daemonset("agent"), "a"), "daemonset", {"ignore_daemonsets": True}),
        (running(m.deployment("web", volumes=SCRATCH), "a"), "emptydir", {"delete_emptydir_data": True}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_harm_is_refused_until_its_flag_is_given(rehearse, objects, outcome, flags):
    report = rehearse(objects)
    assert (risks(report), report["actions"]) == ([outcome], [])
    assert "To continue" in rehearse(objects, output="text")
    assert not rehearse(objects, **flags)["refused"]


def test_every_node_is_cordoned_first_and_a_wave_empties_one_node_before_the_next(rehearse):
    objects = [*running(m.deployment("web", replicas=2), "a", "a"), *running(m.deployment("api"), "b")]
    assert steps(rehearse(objects, "a", "b"))[2:] in (
        ["evict web-0", "evict api-0", "evict web-1"],
        ["evict api-0", "evict web-0", "evict web-1"],
    )
    in_waves = steps(rehearse(objects, "a", "b", max_unavailable="50%"))
    assert in_waves[:2] == ["cordon a", "cordon b"]
    assert in_waves.index("evict web-1") == in_waves.index("evict web-0") + 1


def test_room_on_a_node_that_is_next_does_not_count(rehearse):
    objects = [node("a"), node("b"), *running(m.deployment("web"), "a")]
    assert (risks(rehearse(objects)), risks(rehearse(objects, "a", "b"))) == ([], ["pending"])


APART = {"topologyKey": m.HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
AVOIDS_WEB = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
ON_PORT = [{"name": "app", "image": m.IMAGE, "ports": [{"containerPort": 80, "hostPort": 80}]}]


@pytest.mark.parametrize(
    ("sizes", "web", "api", "named"),
    [
        ((4, 4), {"cpu": 1}, {"cpu": 1}, []),
        ((2, 1), {"cpu": 2}, {"cpu": 1}, ["web"]),
        ((2, 2), {"cpu": 2}, {"cpu": 1}, []),
        ((3, 0), {"cpu": 2}, {"cpu": 1}, []),
        ((2, 0), {"cpu": 2}, {"cpu": 2}, ["api", "web"]),
        ((1, 1), {"cpu": 2}, {"cpu": 1}, []),
        ((4, 0), {"cpu": 1}, {"cpu": 1, "affinity": AVOIDS_WEB}, ["api", "web"]),
        ((4, 4), {"cpu": 1}, {"cpu": 1, "affinity": AVOIDS_WEB}, []),
        ((4, 4), {"containers": ON_PORT, "nodeSelector": {m.HOSTNAME: "b"}}, {"containers": ON_PORT}, ["web"]),
    ],
)
def test_a_replacement_whose_room_another_could_take_is_named(rehearse, sizes, web, api, named):
    nodes = [m.node(name, cpu=cpu) for name, cpu in zip("abc", (8, *sizes), strict=True)]
    objects = [*nodes, *running(m.deployment("web", **web), "a"), *running(m.deployment("api", **api), "a")]
    assert sorted(rehearse(objects)["mayBePending"]) == [f"default/{name}-0" for name in named]
    assert ("have little room" in rehearse(objects, output="text")) == bool(named)


def test_a_timeout_hides_no_outcome(rehearse):
    stranded = m.statefulset("db", replicas=3, nodeSelector={m.HOSTNAME: "a"})
    report = rehearse([*running(stranded, "a", "a", "a"), m.pdb("db", minAvailable=1)], timeout="1s")
    assert [each["outcome"] for each in report["pods"]] == ["pending", "pending", "blocked"]


def test_replicas_under_a_budget_that_allows_nothing_are_each_replaced_first(rehearse):
    objects = [*running(m.deployment("web", replicas=2), "a", "a"), m.pdb("web", maxUnavailable=0)]
    report = rehearse(objects, keep_available=True)
    assert sorted(steps(report)) == ["cordon a", "detach web-0", "detach web-1", "evict web-0", "evict web-1"]
    assert [each["downAt"] for each in report["pods"]] == [None, None]


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (running(RECREATED, "a"), "strategy is Recreate"),
        (running(m.statefulset("db"), "a"), "a StatefulSet never runs two"),
        ([*running(m.deployment("web", volumes=MOUNTS), "a"), *claim("ReadWriteOnce")], "data is ReadWriteOnce"),
        ([*running(m.deployment("web", volumes=MOUNTS), "a"), *claim("ReadWriteMany")], None),
        (running(m.job("batch"), "a"), None),
    ],
)
def test_keep_available_refuses_where_two_copies_must_not_run(rehearse, objects, reason):
    report = rehearse(objects, keep_available=True)
    assert risks(report) == (["downtime"] if reason else [])
    assert all(reason in each["reason"] for each in report["risks"])


def test_a_manifest_without_pods_is_named_as_not_rehearsed(rehearse):
    assert "no pod of Deployment default/web" in rehearse([m.deployment("web")], output="text")


def test_a_host_path_is_no_empty_dir_and_the_pod_selector_leaves_other_pods(rehearse):
    objects = [*running(m.deployment("web", volumes=[{"name": "h", "hostPath": {"path": "/"}}]), "a"), pod("bare", "a")]
    assert steps(rehearse(objects, pod_selector="app=web")) == ["cordon a", "evict web-0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no node is selected"),
        ({"selector": " "}, "no node is selected"),
        ({"nodes": ["a"], "accept": ["pendng"]}, "did you mean pending"),
        ({"nodes": ["a"], "max_unavailable": "0"}, "cannot be 0"),
        ({"nodes": ["a"], "files": ["dump.json"]}, "needs --dry-run"),
    ],
)
def test_bad_usage_is_refused_before_a_cluster_is_read(options, message):
    with pytest.raises(InputError, match=message):
        drain(**options)


def test_a_drain_that_would_fail_a_job_needs_force(rehearse):
    objects = running(job(backoffLimit=0), "a")
    assert risks(rehearse(objects)) == ["lost"]
    assert not rehearse(objects, force=True)["refused"]


@pytest.mark.parametrize(
    ("uid", "spec", "expected"),
    [
        ("", {}, []),  # a manifest, which gets the default of 6
        ("1234", {"backoffLimit": 6}, []),
        # The first release's snapshots have no backoffLimit, and keep only the presence of a podFailurePolicy.
        ("1234", {}, ["unknown"]),
        ("1234", {"podFailurePolicy": {}}, ["unknown"]),
    ],
)
def test_a_job_from_a_cluster_is_unknown_without_its_backoff_limit(rehearse, uid, spec, expected):
    batch = job(**spec)
    batch["metadata"]["uid"] = uid
    report = rehearse(running(batch, "a"))
    assert risks(report) == expected
    assert ("lacks the backoffLimit of Job batch" in str(report)) == bool(expected)


def test_a_job_that_cannot_be_read_is_refused_as_unknown_even_with_force(rehearse):
    _, *pods = running(job(), "a")
    assert risks(rehearse(pods, force=True)) == ["unknown"]
    assert not rehearse(pods, accept=["unknown"])["refused"]


@pytest.mark.parametrize("flags", [{"accept": ["unknown"]}, {"keep_available": True}])
def test_an_unknown_fit_is_refused_unless_it_is_accepted_or_the_replacement_starts_first(rehearse, flags):
    claims = [{"name": "gpu", "resourceClaimTemplateName": "absent"}]
    objects = running(m.deployment("web", replicas=2, resourceClaims=claims), "a", "b")
    assert risks(rehearse(objects)) == ["unknown"]
    report = rehearse(objects, **flags)
    assert not report["refused"]
    assert ("detach web-0" in steps(report)) == ("keep_available" in flags)


@pytest.mark.parametrize(
    ("age", "restarts", "flags", "expected"),
    [(4, 0, {}, []), (4, 1, {}, ["blocked"]), (900, 0, {}, ["blocked"]), (900, 0, {"timeout": "40m"}, [])],
)
def test_a_replica_that_is_starting_is_waited_for(rehearse, age, restarts, flags, expected):
    objects = running(m.deployment("web", replicas=3), "a", "b", "c")
    objects[-1]["status"] = m.running(ready=False, since=datetime.now(UTC) - timedelta(seconds=age))
    objects[-1]["status"]["containerStatuses"][0]["restartCount"] = restarts
    assert risks(rehearse([*objects, m.pdb("web", maxUnavailable=1)], **flags)) == expected


def test_another_kind_of_daemon_set_needs_no_flag_and_keeps_its_pod(rehearse):
    report = rehearse([pod("agent", "a", owner=custom_owner("apps.kruise.io/v1alpha1", "DaemonSet"))])
    assert steps(report) == ["cordon a"]


@pytest.mark.parametrize(
    "annotation", [{"karpenter.sh/do-not-disrupt": "true"}, {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}]
)
def test_a_pod_that_asks_not_to_be_evicted_is_named(rehearse, annotation):
    objects = running(m.deployment("web"), "a")
    objects[1]["metadata"]["annotations"] = annotation
    assert rehearse(objects)["protected"] == [{"pod": "default/web-0", "annotation": next(iter(annotation))}]
    assert "default/web-0" in rehearse(objects, output="text")
