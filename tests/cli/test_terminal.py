"""The command line's manners: colour, pipes, signals and start-up."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from controlplane import manifests as m
from support.cli import TAINTWISE, on_a_terminal, taintwise


def test_colour_is_only_for_a_terminal_that_wants_it(gateway_example):
    assert "\x1b[1;31merror[ignores-cordon]" in on_a_terminal("check", gateway_example)
    assert "\x1b" not in on_a_terminal("check", gateway_example, NO_COLOR="1")
    assert "\x1b" not in taintwise("check", gateway_example).out


def test_a_long_list_shows_a_progress_bar_on_a_terminal(api_server):
    api_server.client.create_all([m.pod(f"p{number}") for number in range(520)])
    shown = on_a_terminal("check", "--kubeconfig", api_server.kubeconfig())
    assert "Listing pods" in shown
    assert "No findings in 520 workloads" in shown


def test_findings_are_grouped_by_object_with_the_worst_first():
    mild = m.deployment("a", tolerations=[m.toleration(effect="NoExecute")])
    severe = m.deployment(
        "z", priorityClassName="system-node-critical", tolerations=[m.toleration("karpenter.sh/disrupted")]
    )
    report = taintwise("check", "-", stdin=json.dumps([mild, severe])).out
    assert [line for line in report.splitlines() if "] Deployment" in line] == [
        "error[ignores-cordon] Deployment default/z",
        "note[implicit-eviction-timeout] Deployment default/z",
        "warning[never-fails-over] Deployment default/a",
    ]


def test_a_closed_pipe_ends_quietly(tmp_path):
    (tmp_path / "many.json").write_text(
        json.dumps([m.deployment(f"d{at}", tolerations=[m.toleration()]) for at in range(500)])
    )
    with subprocess.Popen([*TAINTWISE, "check", tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_ends_quietly(tmp_path):
    os.mkfifo(tmp_path / "slow.yaml")
    command = [*TAINTWISE, "check", tmp_path / "slow.yaml"]
    # Tests that run as a background job inherit an ignored SIGINT, and would pass that on.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal) as process,
        (tmp_path / "slow.yaml").open("w"),  # returns once the command has opened its end, and so waits for input
    ):
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[1].strip(), process.returncode) == (b"", 130)


def test_checking_a_file_loads_no_heavy_library(gateway_example):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "taintwise",
        "check",
        gateway_example / "apps" / "gateway.yaml",
    ]
    loaded = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=False).stderr.splitlines()
    }
    assert "yaml" in loaded
    assert not loaded & {"aiohttp", "asyncio", "cryptography", "jinja2", "pydantic", "rich", "re2"}


@pytest.mark.parametrize("arguments", [["check", "--fail-on", "often"], ["chekc"], ["rules", "no-such-rule"]])
def test_bad_usage_is_exit_2(arguments):
    done = taintwise(*arguments)
    assert (done.code, done.out) == (2, "")


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="it needs a device that is always full")
def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*TAINTWISE, "rules"], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "taintwise: cannot write the report: no space left on device\n")
