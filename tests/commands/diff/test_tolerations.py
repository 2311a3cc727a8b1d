"""`diff` shows every change to tolerations, also when the input has no nodes."""

import pytest

import taintwise
from controlplane import manifests as m
from support.sources import write

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

TEAM = {"key": "team", "value": "search", "effect": "NoSchedule"}
ANY_TEAM = {"key": "team", "operator": "Exists"}
TIMED = {"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}


def compared():
    return taintwise.diff(taintwise.load("old"), taintwise.load("new"))


def messages(before, after):
    write({"old/a.yaml": m.deployment("web", tolerations=before), "new/a.yaml": m.deployment("web", tolerations=after)})
    result = compared()
    assert not result.has_regressed
    return [change["message"] for change in result.to_dict()["changes"] if change["aspect"] == "tolerations"]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            [TEAM],
            None,
            (
                "The workload no longer tolerates team=search:NoSchedule, so new pods cannot be scheduled on nodes "
                "with a matching taint."
            ),
        ),
        ([TEAM], [TEAM | {"value": "serch"}], "taint. The workload now tolerates team=serch:NoSchedule."),
        ([TEAM], [TEAM | {"effect": "NO_SCHEDULE"}], "The API server refuses"),
        ([TIMED], [TIMED | {"tolerationSeconds": 5}], "The toleration of spot:NoExecute changes from 60 s to 5 s."),
        ([ANY_TEAM], [TEAM], "The toleration of team is now narrower, and matches fewer taints."),
        ([ANY_TEAM, TEAM], [ANY_TEAM], "The pods tolerate the same taints as before."),
        ([TEAM], [TEAM | {"value": "${TEAM}"}], "cannot tell what the change does"),
    ],
)
def test_a_change_says_what_it_does(before, after, expected):
    [message] = messages(before, after)
    assert expected in message


def test_order_and_the_default_operator_are_no_change():
    assert messages([TEAM, TIMED], [TIMED, TEAM | {"operator": "Equal"}]) == []


def test_the_values_of_a_chart_that_was_not_pulled_are_compared():
    for side, tolerations in (("old", [TEAM]), ("new", [])):
        helm = {"valuesObject": {"controller": {"tolerations": tolerations}}}
        source = {"repoURL": "https://charts.example.com", "chart": "edge", "targetRevision": "1.0.0", "helm": helm}
        header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "edge"}}
        write({f"{side}/edge.yaml": header | {"spec": {"source": source}}, f"{side}/web.yaml": m.deployment("web")})
    [change] = compared().changed
    assert (change.object.name, change.component) == ("edge", "controller.tolerations")


@pytest.mark.parametrize("files", [("blue/main.tf", "green/main.tf"), ("a.tf", "b.tf")])
def test_two_clusters_of_one_name_are_paired(files):
    for side, blank_lines in (("old", ""), ("new", "\n\n")):
        for number, file in enumerate(files):
            cluster = f'resource "google_container_cluster" "c{number}" {{\n name = "shop"\n initial_node_count = 1\n}}'
            write({f"{side}/{file}": blank_lines + cluster})
    result = compared()
    assert (result.changed, result.unread) == ((), ())
    assert result.workloads >= 2


def test_a_cluster_with_only_fargate_profiles_is_compared():
    profiles = [{"name": "all", "selectors": [{"namespace": "*"}]}]
    header = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "metadata": {"name": "shop"}}
    write({f"{side}/cluster.yaml": header | {"fargateProfiles": profiles} for side in ("old", "new")})
    assert len(messages([TEAM], None)) == 1
