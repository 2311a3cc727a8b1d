"""A drain says what it waits for and what goes wrong, and waits for the right things."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
import time
from datetime import UTC, datetime

import pytest

from commands.drain.runbook_support import (
    break_evictions,
    deny_evictions_of,
    drain_record,
    entries,
    nodes_of,
    read_until,
    run_drain,
)
from commands.drain.support import COMMAND, cordoned, draining, settled, start_on
from commands.drain.test_rehearsal import running
from controlplane import manifests as m
from controlplane import stays, wait_until
from support.cli import taintwise
from support.controller import RETIRING, events, problem
from support.objects import policy
from support.reconcile import START, Harness, node, pod
from taintwise.commands.common.terminal import Style
from taintwise.commands.drain.listeners import LineListener
from taintwise.commands.drain.rehearsal import resident_pod_ids
from taintwise.commands.drain.report import progress_lines
from taintwise.reconcile.drain.progress import NodeProgress
from taintwise.reconcile.drain.request import DrainRequest, drain_record_of
from taintwise.reconcile.rules import Mode

slow = pytest.mark.conformance
ONE_SLOT = {"maxDisruptedNodes": 1, "maxDisruptedNodesPerHour": 9}
# Runs taintwise with a clock that is two hours behind.
BEHIND = "import time; now = time.time; time.time = lambda: now() - 7200; from taintwise.cli.main import main; main()"


def draining_on_virtual_time(**options):
    """Evict the pod web-0 from node a, and start a replacement that is not Ready."""
    run = Harness(policy(limits=ONE_SLOT), node("a"), node("b"), *running(m.deployment("web"), "a"))
    request = DrainRequest(nodes=frozenset("a"), started=START, **options)
    run.mode = Mode(
        drain=DrainRequest(
            nodes=request.nodes, started=START, residents=resident_pod_ids(run.state, request), **options
        )
    )
    assert run.restart().settle().evicted == ["web-0"]
    return run.delete("web-0").put(replacement(ready=False))


def replacement(ready):
    labels = {"app": "web", "pod-template-hash": "x1"}
    return pod("web-1", "b", owner=m.replicaset("web-x1"), labels=labels, born=1, ready=ready)


@pytest.mark.parametrize("timeout", [0, 2400])
def test_a_replacement_may_take_thirty_minutes(timeout):
    run = draining_on_virtual_time(timeout=timeout).wait(1800)
    assert run.reasons == "waiting for a replacement pod of Deployment default/web to become Ready (web-1 on b)"
    record = drain_record_of(run.state.nodes["a"])
    assert run.now < record.slot_until <= run.now + 600  # so a drain that is killed still frees its slot soon
    record = drain_record_of(run.put(replacement(ready=True)).state.nodes["a"])
    assert (record.drained, record.drained_at) == (True, START + 1800)


def test_the_timeout_ends_the_wait_for_a_replacement_and_names_the_workload():
    assert "--timeout of 40m has passed" in draining_on_virtual_time(timeout=2400).wait(2401).reasons


def test_a_record_without_a_user_still_opens():
    old = '{"started": 1.5, "cordoned": true, "drained": true}'
    record = drain_record_of(
        Harness(policy(), node("a", unschedulable=True, annotations={"taintwise.dev/drain": old})).state.nodes["a"]
    )
    assert (record.drained, record.author) == (True, "someone")


def test_a_terminal_gets_lines_that_are_wrapped_at_words():
    lines = []
    text = (
        "shop/checkout-5d8f7b6c9-x2x4z on pool-old-1: "
        "the replacement pod is started first, because this is the only Ready pod"
    )
    LineListener(Style(width=80), lines.append, lambda: START).on_note("detach", text)
    assert max(map(len, lines[0].splitlines())) <= 80
    assert lines[0].split() == ["2027-01-15T08:00:00Z", "detach", *text.split()]


def test_the_progress_block_is_wrapped_at_words_and_fits_its_height():
    reason = "waiting for a replacement pod of Deployment shop/checkout to become Ready (checkout-5d8f7b6c9 on new-1)"
    nodes = [NodeProgress("old-1", False, 0, 1, (("shop/checkout-5d8f7b6c9-x2x4z", reason),))]
    lines = progress_lines(nodes, Style(width=80), height=9)
    assert max(map(len, lines)) <= 80
    assert lines[0].endswith("0/1 pod")
    assert " ".join(lines[1:]).split() == ["shop/checkout-5d8f7b6c9-x2x4z:", *reason.split()]
    assert progress_lines(nodes, Style(width=80), height=2) == [lines[0], "... and 2 more lines"]


@slow
def test_piped_lines_have_times_and_a_pod_is_evicted_before_anything_else_is_said_of_it(cluster):
    start_on(cluster, "a", *(m.deployment(f"app{number}") for number in range(8)), others=["b"], pods=8)
    done = run_drain(cluster, "a")
    said = entries(done.out)
    assert (done.code, said[0][0], said[-1]) == (0, "cordon", ("drained", "a"))
    for number in range(8):
        assert next(word for word, text in said if f"app{number}" in text) == "evict"


@slow
def test_a_real_drain_breaks_no_word_in_a_terminal_of_80_columns(cluster):
    start_on(cluster, "a", m.deployment("checkout"), others=["b"], pods=1)
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    command = [*COMMAND, "a", "--keep-available", "--kubeconfig", cluster.kubeconfig()]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        output = b""
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal's output as an error
            while chunk := os.read(reader, 4096):
                output += chunk
        os.close(reader)
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output.decode())
    assert process.returncode == 0, text
    assert max(len(line) for line in text.splitlines()) <= 80, text
    assert "this is the only Ready pod" in " ".join(text.split())


@slow
def test_status_counts_the_time_as_drained_from_the_end_of_the_drain(cluster):
    start_on(cluster, "a", m.deployment("web"), others=["b"], pods=1)
    hold = cluster.kubelet.hold(node="b")
    with draining(cluster, "a") as process:
        read_until(process, "to become Ready (")
        stays(lambda: process.poll() is None, seconds=3)
        released_at = time.time()
        cluster.kubelet.release(hold)
        assert process.wait(60) == 0
    [entry] = taintwise("status", "-o", "json", "--kubeconfig", cluster.kubeconfig()).json["nodes"]
    assert entry["state"] == "drained"
    assert datetime.fromisoformat(entry["since"]).timestamp() >= int(released_at)


@slow
def test_a_denied_eviction_does_not_stop_the_other_pods(cluster):
    start_on(cluster, "a", m.deployment("kept", cpu=1), m.deployment("web", replicas=3), others=["b"], pods=4)
    deny_evictions_of(cluster, "kept")
    done = run_drain(cluster, "a")
    assert (done.code, nodes_of(cluster, "kept"), nodes_of(cluster, "web")) == (3, ["a"], ["b", "b", "b"])
    assert "default/kept-" in done.err
    assert "ask the team first" in done.err
    assert "slotUntil" not in drain_record(cluster, "a")


@slow
def test_evictions_that_fail_with_500_are_shown_and_end_the_drain(cluster):
    start_on(cluster, "a", m.deployment("web"), others=["b"], pods=1)
    break_evictions(cluster, "web")
    done = run_drain(cluster, "a")
    assert (done.code, "down.example.com" in done.err, "a replacement" in done.out) == (3, True, False), done.out
    assert any(word == "error" and "down.example.com" in text for word, text in entries(done.out))


@slow
def test_wait_for_jobs_lets_a_job_finish_and_moves_the_other_pods_meanwhile(cluster):
    job = m.job("report")
    job["spec"]["backoffLimit"] = 0
    start_on(cluster, "a", job, m.deployment("web"), others=["b"], pods=2)
    late = run_drain(cluster, "a", "--wait-for-jobs", "--timeout=4s")
    assert (late.code, "while waiting for default/report-" in late.out, nodes_of(cluster, "web")) == (1, True, ["b"]), (
        late.out
    )
    with draining(cluster, "a", "--wait-for-jobs") as process:
        read_until(process, "Job report is still running")
        [job_pod] = cluster.client.list("Pod", labels="app=report")
        cluster.client.patch(
            "Pod", job_pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, subresource="status"
        )
        assert process.wait(60) == 0
    wait_until(lambda: cluster.client.get("Job", "report")["status"].get("succeeded"))


@slow
def test_status_does_not_say_that_an_interrupted_drain_is_running(cluster):
    start_on(cluster, "a", m.deployment("web"), others=["b"], pods=1)
    cluster.kubelet.hold(node="b")

    def status():
        return taintwise("status", "--kubeconfig", cluster.kubeconfig()).out

    with draining(cluster, "a", "--reason=new disk") as process:
        read_until(process, "to become Ready (")
        assert "(new disk) is running taintwise drain" in status()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    after = status()
    assert ("is running taintwise drain" in after, "(new disk) has cordoned" in after) == (False, True)


@slow
def test_windows_go_by_the_servers_clock(cluster, controller):
    start_on(cluster, "a", m.deployment("web"), others=["b"], pods=1)
    opened_at = (datetime.now(UTC).hour - 3) % 24  # open by the user's clock, and closed by the server's
    window = {"schedule": f"0 {opened_at} * * *", "duration": "2h30m"}
    controller(cluster, policy(problems=[problem()], limits={"windows": [window]})).started()
    wait_until(lambda: "maintenance window" in run_drain(cluster, "a", "--dry-run").out)
    command = [sys.executable, "-c", BEHIND, "drain", "a", "--timeout=2s", "--kubeconfig", cluster.kubeconfig()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, nodes_of(cluster, "web")) == (1, ["a"]), done.stdout + done.stderr
    assert any(word == "wait" and "maintenance window" in text for word, text in entries(done.stdout))


@slow
def test_a_refusal_names_the_sick_node_and_accept_limits_goes_on_and_is_counted(cluster, controller):
    start_on(cluster, "a", m.deployment("web"), others=["b", "sick"], pods=1)
    controller(cluster, policy(problems=[problem()], limits=ONE_SLOT)).started()
    cluster.kubelet.set_condition("sick", "KernelDeadlock", True)
    refused = wait_until(lambda: (done := run_drain(cluster, "a", "--dry-run")).code == 1 and done)
    assert "node sick (problem/kernel)" in refused.out
    assert "--accept limits" in refused.out
    assert taintwise("override", "pause", "--kubeconfig", cluster.kubeconfig()).code == 0

    hold = cluster.kubelet.hold(node="b")
    with draining(cluster, "a", "--accept", "limits") as process:
        read_until(process, "to become Ready (")
        wait_until(lambda: "slotUntil" in drain_record(cluster, "a"))
        cluster.kubelet.release(hold)
        assert process.wait(60) == 0
    # The controller copies the time into its own record, and so counts the node for the hourly limit.
    wait_until(
        lambda: any(
            "disruptedAt" in text
            for key, text in cluster.client.get("Node", "a")["metadata"]["annotations"].items()
            if key != "taintwise.dev/drain"
        )
    )


@slow
def test_a_drain_waits_for_the_slot_that_evict_holds_and_evict_leaves_an_event_on_the_pod(cluster, controller):
    start_on(cluster, "a", m.deployment("web"), others=["b"], pods=1)
    cluster.client.create(m.deployment("api", nodeSelector={"retiring": "or-new"}))
    cluster.add_nodes(m.node("old", labels={"retiring": "or-new"}))
    settled(cluster, 2)
    cluster.add_nodes(m.node("new", labels={"retiring": "or-new"}))
    hold = cluster.kubelet.hold(labels={"app": "api"}, node="new")
    controller(cluster, policy(evict={"taints": [RETIRING], "settleFor": "0s"}, limits=ONE_SLOT)).started()
    cluster.client.patch("Node", "old", {"spec": {"taints": [m.taint(RETIRING)]}})
    [event] = wait_until(
        lambda: [event for event in events(cluster, "Evicted") if event["involvedObject"]["kind"] == "Pod"]
    )
    assert event["message"].startswith("taintwise's rule evict: evicted pod default/api-")
    assert "does not tolerate" in event["message"]

    assert not json.loads(run_drain(cluster, "a", "--dry-run", "-o", "json").out)["refused"]
    with draining(cluster, "a") as process:
        assert "node old (waiting for a replacement" in read_until(process, "maxDisruptedNodes allows")
        assert (cordoned(cluster), nodes_of(cluster, "web")) == (["a"], ["a"])
        cluster.kubelet.release(hold)
        assert process.wait(60) == 0
