"""A pod's events are read in order, and the reason on the nodes that were meant for the pod comes first."""

import pytest

import taintwise
from commands.explain.support import ask, stored, write
from controlplane import manifests as m

FULL = "0/2 nodes are available: 2 Insufficient cpu."
TRIGGERED = "pod triggered scale-up: [{https://example.com/instanceGroups/pool-1 0->1 (max: 9)}]"
NOMINATED = "Pod should schedule on: nodeclaim/pool-1"


def row(age, message, reason="FailedScheduling"):
    return f"  Warning  {reason}  {age}  some-scheduler  {message}\n"


def explained(folder, text):
    (folder / "paste").write_text(text)
    (explanation,) = taintwise.explain_pending(taintwise.load(folder / "paste")).explanations
    return explanation


def event(message, minute, uid="", name="p"):
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{name}.{minute}"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": name, "uid": uid},
        "message": message,
        "firstTimestamp": None,
        "lastTimestamp": f"2025-01-01T10:{minute:02}:00Z",
    }


def test_an_assignment_ends_the_history(tmp_path):
    explanation = explained(tmp_path, row("2m", FULL) + row("1m", "Successfully assigned shop/web-0 to n1"))
    assert (str(explanation.object), explanation.node, explanation.schedulable) == ("Pod/shop/web-0", "n1", True)


def test_ages_decide_the_order_and_not_the_text(tmp_path):
    explanation = explained(tmp_path, row("1m", FULL) + row("2h", "Successfully assigned shop/web-0 to n1"))
    assert explanation.schedulable is False


def test_the_assignment_of_another_pod_ends_nothing(tmp_path):
    (tmp_path / "paste").write_text(f"Events:\n{row('2m', FULL)}Events:\n{row('1m', 'Successfully assigned a/b to n')}")
    result = taintwise.explain_pending(taintwise.load(tmp_path / "paste"))
    assert [explanation.schedulable for explanation in result.explanations] == [True, False]


@pytest.mark.parametrize("request_message", [TRIGGERED, NOMINATED])
@pytest.mark.parametrize(("age", "is_coming"), [("33s", True), ("40m", False), ("10s (x12 over 24m)", False)])
def test_a_requested_node_is_coming_only_for_a_few_minutes(tmp_path, request_message, age, is_coming):
    explanation = explained(tmp_path, row("41m", FULL) + row(age, request_message))
    assert (explanation.progress == "node-coming") is is_coming
    assert explanation.schedulable is (None if is_coming else False)
    assert "pool-1" in (explanation.summary if is_coming else explanation.notes[0])


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [
        ("in backoff after failed scale-up", "quota"),
        ("max node group size reached", "maximum size"),
        ("max cluster cpu limit reached", "whole cluster"),
        ("node(s) had untolerated taint {ebs.csi.aws.com/agent-not-ready: true}", "--startup-taint=ebs.csi"),
        ("Insufficient memory", "larger machine type"),
    ],
)
def test_each_reason_for_no_scale_up_has_its_remedy(tmp_path, reason, remedy):
    text = row("2m", "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector.")
    text += row("90s", TRIGGERED) + row("1m", f"pod didn't trigger scale-up: 1 {reason}")
    assert remedy in explained(tmp_path, text).remedies[0]


def test_event_objects_are_joined_to_their_pod(tmp_path):
    objects = [m.node("n", cpu=1), stored("p", cpu=2)]
    objects[0]["status"]["conditions"] = []  # without a heartbeat, the latest event shows the time
    assert ask(tmp_path, "pod/p", *objects, event(TRIGGERED, 1), event(FULL, 2)).progress == "node-coming"
    assert ask(tmp_path, "pod/p", *objects, event(TRIGGERED, 1), event(FULL, 30)).schedulable is False
    assert ask(tmp_path, "pod/p", *objects, event(TRIGGERED, 1, uid="an-earlier-pod")).schedulable is False


def test_event_objects_alone_stand_for_their_pods(tmp_path):
    events = [event(FULL, 1), event(FULL, 1, name="q"), event("Successfully assigned default/q to n", 2, name="q")]
    result = taintwise.explain_pending(taintwise.load(write(tmp_path, *events)))
    assert [(answer.object.name, answer.schedulable) for answer in result.explanations] == [("p", False), ("q", True)]


def test_the_schedulers_message_overrules_a_node_that_seems_to_fit(tmp_path):
    pod = stored("p")
    message = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
    pod["status"] = {
        "phase": "Pending",
        "conditions": [{"type": "PodScheduled", "status": "False", "message": message}],
    }
    explanation = ask(tmp_path, "pod/p", m.node("n"), pod)
    assert (explanation.schedulable, explanation.feasible_nodes) == (False, ())
    assert "the scheduler disagrees" in explanation.notes[0]
    assert "StorageClass" in explanation.remedies[0]


@pytest.mark.parametrize(
    ("reasons", "cause"),
    [
        (
            "2 node(s) had untolerated taint {team: db}, 1 node(s) didn't match pod anti-affinity rules",
            "node(s) didn't",
        ),
        ("1 node(s) had untolerated taint {team: db}, 2 Insufficient cpu", "Insufficient cpu"),
        ("2 Insufficient cpu, 1 node(s) had volume node affinity conflict", "node(s) had volume"),
        (
            "2 Insufficient nvidia.com/gpu, 1 node(s) had untolerated taint {nvidia.com/gpu: x}",
            "the pod does not tolerate",
        ),
    ],
)
def test_the_nearest_miss_is_the_cause(tmp_path, reasons, cause):
    explanation = explained(tmp_path, row("1m", f"0/3 nodes are available: {reasons}."))
    assert explanation.cause.startswith(cause)
    assert "team" not in explanation.cause + explanation.remedies[0]


def test_a_message_that_yaml_has_wrapped_and_quoted(tmp_path):
    text = "  message: '0/3 nodes are available: 1 Too many pods, 2 node(s) didn''t match pod\n"
    text += "    affinity rules. preemption: 0/3 nodes are available: 3 No preemption victims.'\n"
    assert explained(tmp_path, text).cause == "Too many pods"


def test_a_failure_in_unknown_words_is_still_a_failure(tmp_path):
    explanation = explained(tmp_path, row("1m", "the queue is closed"))
    assert (explanation.schedulable, explanation.cause) == (False, "the queue is closed")


def test_prose_that_quotes_one_reason_does_not_replace_the_message(tmp_path):
    text = row("1m", FULL) + "\nWhat does 1 node(s) had untolerated taint mean?\n"
    assert explained(tmp_path, text).cause == "Insufficient cpu"
    assert explained(tmp_path, "I get: 2 Insufficient memory").cause == "Insufficient memory"


def test_a_failed_scale_up_ends_the_wait(tmp_path):
    failure = "Node scale up in zones associated with this pod failed: GCE quota exceeded."
    explanation = explained(tmp_path, row("50s", FULL) + row("40s", TRIGGERED) + row("9s", failure))
    assert (explanation.schedulable, explanation.progress) == (False, None)
    assert "GCE quota exceeded" in explanation.cause


def test_a_pod_that_a_quota_refused(tmp_path):
    message = 'Error creating: pods "web-1-" is forbidden: exceeded quota: small, requested: pods=1'
    explanation = explained(tmp_path, row("1m", message, "FailedCreate"))
    assert explanation.cause == "the API server refuses the pod: exceeded quota: small, requested: pods=1"
    assert "ResourceQuota" in explanation.remedies[0]


def test_the_one_pasted_node_is_not_blamed_for_the_nodes_that_are_missing(tmp_path):
    text = "Name: cp\nRoles: <none>\nLabels: a=b\nTaints: team=a:NoSchedule\n\n"
    text += "Name: p\nNamespace: x\nTolerations: <none>\n"
    text += row("1m", "0/3 nodes are available: 1 node(s) had untolerated taint {team: a}, 2 Insufficient cpu.")
    assert explained(tmp_path, text).cause == "Insufficient cpu"


def test_a_password_in_a_webhooks_refusal_is_hidden(tmp_path):
    message = 'Error creating: pods "web" is forbidden: no answer from https://user:hunter2@example.com/check'
    assert "hunter2" not in repr(explained(tmp_path, row("1m", message, "FailedCreate")))
