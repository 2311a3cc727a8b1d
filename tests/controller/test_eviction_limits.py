"""The maintenance windows and `maxPerOwner`, in a real controller on a real API server."""

from datetime import UTC, datetime

import pytest

from controlplane import manifests as m
from controlplane import wait_until
from support.controller import RETIRING, leaving, owned_pod
from support.objects import policy

pytestmark = pytest.mark.conformance
EVICT = {"taints": [RETIRING], "settleFor": "0s", "requireFit": False}
SET_CLOCK = """
import time
real_time = time.time
offset = {moment} - real_time()
time.time = lambda: real_time() + offset
"""
# Counts how often the controller asks whether any pod is finished, and writes the count to a file at exit.
COUNT_POD_CHECKS = """
import atexit, itertools, pathlib
from taintwise.model.workloads import Pod
calls = itertools.count()
is_finished = Pod.is_finished.fget
def counting(pod):
    next(calls)
    return is_finished(pod)
Pod.is_finished = property(counting)
atexit.register(lambda: pathlib.Path({file!r}).write_text(str(next(calls))))
"""


def start_after(running, code):
    """Start the controller, with this Python code run first in the controller's process."""
    running.command[1:3] = ["-c", f"{code}\nfrom taintwise.cli.main import main\nmain()"]
    return running.started()


def test_a_window_that_starts_in_the_repeated_hour_opens_once(api_server, controller):
    # On this night, Berlin's clocks show 02:30 at 00:30 UTC, and again at 01:30 UTC.
    first_pass, second_pass = (datetime(2026, 10, 25, hour, 31, tzinfo=UTC).timestamp() for hour in (0, 1))
    window = {"schedule": "30 2 * * *", "duration": "10m", "timeZone": "Europe/Berlin"}
    rules = policy(evict=EVICT, limits={"windows": [window]})
    api_server.client.create_all([m.node("a", taints=[m.taint(RETIRING)]), m.node("b"), owned_pod("web", "a")])

    running = start_after(controller(api_server, rules), SET_CLOCK.format(moment=second_pass))
    running.wait_for_skip("2026-10-26 01:30 UTC")  # the next opening is a night later
    assert running.terminate() == 0
    assert not leaving(api_server)

    start_after(controller(api_server, rules), SET_CLOCK.format(moment=first_pass))
    wait_until(lambda: leaving(api_server) == {"web"})


def test_deleting_the_running_pods_of_a_large_job_costs_a_fixed_amount_for_each_pod(api_server, controller, tmp_path):
    client, size, count_file = api_server.client, 1000, tmp_path / "count"
    job = client.create(m.job("batch", parallelism=size))
    client.create_all([m.node(f"n{number}") for number in range(size // 10)])
    client.create(m.node("old", taints=[m.taint(RETIRING)]))
    options = {"owner": job, "status": m.running()}
    client.create_all([m.pod(f"batch-{number}", node=f"n{number // 10}", **options) for number in range(size)])
    rules = policy(evict=EVICT | {"maxPerOwner": 1})
    running = start_after(controller(api_server, rules), COUNT_POD_CHECKS.format(file=str(count_file)))
    wait_until(lambda: running.metric("taintwise_leader"))

    client.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})
    # A watch keeps its events in order, so this pod's eviction shows that the controller has seen every deletion.
    client.create(owned_pod("web", "old"))
    wait_until(lambda: leaving(api_server) == {"web"})
    assert running.terminate() == 0
    # A look at the Job's remaining pods after each deletion would alone take 500 checks for each pod.
    assert size <= int(count_file.read_text()) <= 50 * size
