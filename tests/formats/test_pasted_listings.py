"""Pasted tables, drain transcripts and text that is not understood never give an all-clear."""

import json

import pytest

import taintwise
from controlplane import manifests as m
from support.sources import checked, dump, found, write

POD_TABLES = [
    "$ kubectl -n shop get pods\nNAME    READY   STATUS    RESTARTS   AGE\nweb-0   0/1     Pending   0          9m\n",
    "NAMESPACE   NAME        READY   STATUS    RESTARTS      AGE\nshop        pod/web-0   0/1     Pending   0   9m\n"
    "shop        pod/db-0    1/1     Running   4 (80s ago)   2d\n",
    "shop   web-0   0/1   Pending   0   9m   <none>   <none>   <none>   <none>\n",
    "```\n> shop   web-0   0/1   Pending   0   9m\n```\n",
]
REFUSED = "(will retry after 5s): Cannot evict pod as it would violate the pod's disruption budget.\n"


def pending(text, **other_files):
    write({"paste": text, **other_files})
    return taintwise.explain_pending(taintwise.load("paste", *other_files))


def unread_text(result):
    return " ".join(f"{entry.reason}. {entry.hint}" for entry in result.unread)


@pytest.mark.parametrize("table", POD_TABLES)
def test_a_pending_row_is_a_pod_whose_cause_is_not_shown(table):
    (explanation,) = pending(table).explanations
    assert (str(explanation.object), explanation.schedulable) == ("Pod/shop/web-0", False)
    assert "kubectl describe pod web-0 -n shop" in explanation.remedies[-1]
    assert "web-0" in unread_text(checked("paste"))


def test_the_last_row_of_a_watch_counts():
    result = pending("a-0   0/1   Pending   0   1s\nb-0   0/1   Pending   0   1s\na-0   1/1   Running   0   9s\n")
    assert [explanation.object.name for explanation in result.explanations] == ["b-0"]


def test_an_event_below_a_table_belongs_to_its_only_pending_pod():
    (explanation,) = pending(POD_TABLES[0] + "\n0/2 nodes are available: 2 Insufficient cpu.\n").explanations
    assert (explanation.object.name, explanation.cause) == ("web-0", "Insufficient cpu")


def test_a_listed_pod_gives_way_to_the_whole_pod_in_another_file():
    whole = m.pod("web-0", "shop", status={"phase": "Pending"})
    (explanation,) = pending(POD_TABLES[0], **{"a.yaml": dump(whole, m.node("n1"))}).explanations
    assert explanation.feasible_nodes == ("n1",)


@pytest.mark.parametrize(
    ("status", "remedy"), [("NotReady", "network plugin"), ("Ready,SchedulingDisabled", "uncordon")]
)
def test_the_status_of_the_only_node_is_the_lead(status, remedy):
    nodes = f"NAME   STATUS   ROLES    AGE   VERSION\nn1     {status}   <none>   9m    v1.30.1\n"
    for text in (POD_TABLES[0] + nodes, nodes):
        result = pending(text)
        assert remedy in result.explanations[0].remedies[0]
        assert "kubectl get nodes -o yaml" in unread_text(result)


def test_a_ready_row_promises_nothing():
    write({"paste": "n1   Ready   <none>   9m   v1.30.1\n", "a.yaml": dump(m.deployment("web"))})
    assert taintwise.explain(taintwise.load("paste", "a.yaml"), "deploy/web").schedulable is None


def test_the_pasted_nodes_name_the_taint_that_the_scheduler_does_not():
    text = "0/1 nodes are available: 1 node(s) had untolerated taint(s).\nTaints: team=a:NoSchedule\n"
    assert pending(text).explanations[0].cause == "the pod does not tolerate team=a:NoSchedule"


def test_a_budget_that_allows_no_disruption_is_named():
    header = "NAMESPACE   NAME   MIN AVAILABLE   MAX UNAVAILABLE   ALLOWED DISRUPTIONS   AGE\n"
    write(
        {
            "a.yaml": dump(m.deployment("web")),
            "paste": header + "shop   web   1   N/A   0   3d\nshop   db   N/A   25%   1   3d\n",
        }
    )
    blocking, other = checked("paste", "a.yaml").unread
    assert (blocking.detail, other.detail) == ("shop/web has minAvailable: 1", "shop/db")
    assert "allows 0 disruptions" in blocking.cause


@pytest.mark.parametrize(
    ("text", "pod", "remedy"),
    [
        (f'error when evicting pods/"web-0" -n "shop" {REFUSED}' * 3, "shop/web-0", "maxUnavailable: 1"),
        (f'error when evicting pod "web-0" {REFUSED}', "default/web-0", "maxUnavailable: 1"),
        (
            "cannot delete Pods with local storage (use --delete-emptydir-data to override): shop/web-0\n",
            "shop/web-0",
            "--delete-emptydir-data",
        ),
        (
            f'error when evicting pod "a" {REFUSED}error when evicting pods/"b" -n "x" {REFUSED}pod/a evicted\n',
            "x/b",
            "kubectl get pdb",
        ),
    ],
)
def test_a_drain_transcript_names_the_pod_that_stays(text, pod, remedy):
    (explanation,) = pending("node/n1 cordoned\n" + text).explanations
    assert (explanation.progress, explanation.node) == ("not-evicted", "n1")
    assert remedy in explanation.remedies[0]
    assert found(checked("paste")) == [("blocks-drain", f"Pod/{pod}")]


def test_other_tables_statuses_and_warnings_are_listed_as_unread():
    text = POD_TABLES[0] + "db-0   0/1   ContainerCreating   0   9m\n\nNAME   STATUS   VOLUME\ndata   Pending\n\n"
    text += "9m   Warning   FailedMount   pod/db-0   secret not found\n"
    unread = unread_text(pending(text))
    for part in ("db-0 (ContainerCreating)", "NAME STATUS VOLUME", "FailedMount pod/db-0 secret not found"):
        assert part in unread


def test_the_body_of_a_request_for_an_aks_cluster_defines_its_pools():
    pool = {"name": "store", "count": 3, "nodeTaints": ["store=true:NoSchedule"]}
    write({"body.json": json.dumps({"location": "westeurope", "properties": {"agentPoolProfiles": [pool]}})})
    assert ("unschedulable", "Deployment/kube-system/coredns") in found(checked("body.json"))
