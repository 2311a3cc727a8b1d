"""What the text report says to a newcomer, and what the report leaves out."""

import shlex
from pathlib import Path

import pytest

from commands.explain.support import write
from controlplane import manifests as m
from support.cli import taintwise as run

ROOT = Path(__file__).parents[3]
POOL = "eks.amazonaws.com/nodegroup"
FIX_LEAD = "To get a ready patch, run: "
EVENT = (
    "  Warning  FailedScheduling  3s  default-scheduler  0/6 nodes are available: 1 Insufficient memory, 2 node(s) had "
    "untolerated taint(s), 3 node(s) didn't match Pod's node affinity/selector.\n"
)
DESCRIBE = f"""\
Name:         train
Namespace:    ml
Node:         <none>
Status:       Pending
QoS Class:       Burstable
Node-Selectors:  pool=gpu
Tolerations:     dedicated=gpu:NoSchedule
                 node.kubernetes.io/not-ready:NoExecute op=Exists for 300s
                 node.kubernetes.io/unreachable:NoExecute op=Exists for 300s
Events:
  Type     Reason            Age   From               Message
  ----     ------            ----  ----               -------
{EVENT}"""


def report(*arguments):
    return " ".join(run("explain", *arguments).out.split())


def paste_report(folder, text):
    file = folder / "ticket.txt"
    file.write_text(text)
    return report("--pending", "-f", file)


def dedicated_node(value):
    return m.node(f"{value}-1", labels={POOL: value}, taints=[m.taint("dedicated", value)])


def test_remedies_for_other_nodes_are_optional(tmp_path):
    text = paste_report(tmp_path, DESCRIBE)
    assert "For 1 node: request less memory" in text
    for count in (2, 3):
        assert f"For {count} nodes (this matters only if the pod should also run there):" in text
    assert "matters only" not in paste_report(tmp_path, DESCRIBE.replace("1 Insufficient memory, ", ""))


@pytest.mark.parametrize(("paste", "missing"), [(DESCRIBE, "the nodes"), (EVENT, "the pod's spec or the nodes")])
def test_the_assumption_names_what_the_paste_lacks(tmp_path, paste, missing):
    assert f"the paste does not show {missing}." in paste_report(tmp_path, paste)


def test_the_suggested_fix_command_prints_the_patch(tmp_path):
    web = m.deployment("web", tolerations=[m.toleration("dedicated", "gpus")], nodeSelector={POOL: "gpu"})
    text = report("deploy/web", "-f", write(tmp_path, dedicated_node("gpu"), web))
    command = shlex.split(text.partition(FIX_LEAD)[2])[:6]
    assert command[-2:] == ["-n", "default"]
    assert "Tolerate dedicated=gpu:NoSchedule" in run(*command[1:]).out


def test_fix_is_not_suggested_if_the_user_must_choose_a_pool(tmp_path):
    file = write(tmp_path, dedicated_node("gpu"), dedicated_node("batch"), m.deployment("web"))
    text = report("deploy/web", "-f", file)
    assert "add the toleration" in text
    assert FIX_LEAD not in text


@pytest.mark.parametrize(("selected_pool", "is_shown"), [("gpu", False), ("absent", True)])
def test_a_near_miss_on_an_excluded_pool_is_hidden_beside_a_selected_pool(tmp_path, selected_pool, is_shown):
    web = m.deployment("web", tolerations=[m.toleration("dedicated", "gpus")], nodeSelector={POOL: selected_pool})
    text = report("deploy/web", "-f", write(tmp_path, dedicated_node("gpu"), dedicated_node("batch"), web))
    assert ("but the taint is dedicated=batch" in text) is is_shown


def test_made_up_pool_names_are_not_shown(tmp_path):
    nodes = [m.node(f"edge-{number}", taints=[m.taint("dedicated", "edge")]) for number in (1, 2, 3)]
    text = report("deploy/web", "-f", write(tmp_path, *nodes, m.deployment("web")))
    assert "no nodes edge-1, edge-2 and edge-3" in text
    assert "For 3 nodes such as edge-1:" in text


def test_the_provider_is_named():
    assert "DigitalOcean undoes direct edits" in report("deploy/coredns", "-f", ROOT / "examples/tainted-pools")


def test_a_quota_refusal_is_said_once():
    assert report("deploy/web", "-f", ROOT / "docs/samples/full-quota.yaml").count("would exceed ResourceQuota") == 1


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "add --pending"), (["--pending", "pod/web"], "Remove --pending or pod/web")]
)
def test_a_missing_target_and_a_needless_target_have_their_own_errors(tmp_path, arguments, message):
    done = run("explain", *arguments, "-f", write(tmp_path, m.deployment("web")))
    assert done.code == 2
    assert message in " ".join(done.err.split())
