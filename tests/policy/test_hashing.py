"""The controller uses a whole Policy as a cache key, so a field without a hash would crash the controller."""

from support.cli import ROOT
from taintwise.policy.reading import load_policy


def test_a_policy_with_every_key_has_a_hash():
    file = ROOT / "tests/compatibility/inputs/every-policy-key.yaml"
    first, second = (load_policy([file]).policy for _ in range(2))
    assert any(cluster.labels for cluster in first.clusters)
    assert hash(first) == hash(second)
