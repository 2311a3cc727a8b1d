"""The last line of a drain that has finished."""

import pytest

from taintwise.commands.common.terminal import Style
from taintwise.commands.drain.report import ending_text
from taintwise.commands.drain.result import DrainResult
from taintwise.reconcile.drain.progress import NodeProgress


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        ("", "Upgraded nodes a and b in 20s, with 2 evictions."),
        ("a", "Upgraded node b in 20s, with 1 eviction. An earlier run upgraded node a."),
        ("ab", "An earlier run upgraded nodes a and b."),
    ],
)
def test_an_upgrade_tells_its_own_nodes_from_those_of_an_earlier_run(earlier, expected):
    nodes = [NodeProgress(name, True, done=int(name not in earlier), total=1, waits=()) for name in "ab"]
    result = DrainResult(
        actions=(), nodes=nodes, upgraded=frozenset("ab"), upgraded_earlier=frozenset(earlier), seconds=20
    )
    assert ending_text(result, Style()).strip() == expected
