"""A replacement may take longer than ten minutes. This test sleeps, so it has a file of its own."""

import time

import pytest

from commands.drain.runbook_support import drain_record, read_until
from commands.drain.support import Outages, draining, start_on
from controlplane import manifests as m
from controlplane import stays, wait_until
from support.controller import places

pytestmark = pytest.mark.conformance
HELD_FOR = 11 * 60  # seconds; a stored wait, a slot and a detachment each end after ten minutes unless they are renewed


def test_a_replacement_gets_as_long_as_the_timeout_allows(cluster):
    # The drain evicts one of the two pods of web, and detaches the only pod of lone.
    start_on(cluster, "a", m.deployment("web", replicas=2), m.deployment("lone"), others=["b"], pods=3)
    hold = cluster.kubelet.hold(node="b")

    def both_replacements_are_starting():
        return places(cluster, "web", ready=False) == places(cluster, "lone", ready=False) == ["a", "b"]

    with Outages(cluster) as outages, draining(cluster, "a", "--keep-available", "--timeout=40m") as process:
        read_until(process, "to become Ready (")
        wait_until(both_replacements_are_starting)
        stays(lambda: process.poll() is None and both_replacements_are_starting(), seconds=HELD_FOR, interval=5)
        assert drain_record(cluster, "a")["slotUntil"] > time.time()
        cluster.kubelet.release(hold)
        assert process.wait(60) == 0, process.stdout.read()
    assert (places(cluster, "web"), places(cluster, "lone"), outages.seconds) == (["b", "b"], ["b"], {})
