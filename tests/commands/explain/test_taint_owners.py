"""`explain node/X` names the rule that holds on that node, or none of ours."""

import pytest

from commands.explain.support import ask
from controlplane import manifests as m
from support.objects import policy

BROKEN = m.taint("broken", "yes")
PROBLEMS = [{"name": name, "when": [{"type": name.title(), "status": "True"}], "taint": BROKEN} for name in ("a", "b")]
GATES = [{"name": name, "nodeSelector": f"pool={name}", "taint": m.taint("booting")} for name in ("a", "b")]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (m.node("n", taints=[BROKEN], conditions=[m.condition("B", True)]), "problem b:"),
        (m.node("n", taints=[BROKEN]), "the node is probably reserved"),
        (
            m.node("n", taints=[m.taint("broken", "no")], conditions=[m.condition("B", True)]),
            "the node is probably reserved",
        ),
        (m.node("n", labels={"pool": "b"}, taints=[m.taint("booting")]), "gate b "),
        (m.node("n", labels={"pool": "c"}, taints=[m.taint("booting")]), "the node is probably reserved"),
    ],
)
def test_rules_that_share_a_taint_are_told_apart(tmp_path, node, words):
    [taint] = ask(tmp_path, "node/n", node, policy(problems=PROBLEMS, gates=GATES)).taints
    assert taint.meaning.startswith(words)
