"""`taintwise run --cleanup --dry-run`, on a dump."""

import json
import subprocess

import pytest

from controlplane import manifests as m
from support.cli import TAINTWISE
from taintwise.reconcile.overrides import OVERRIDE_ANNOTATION

FAR_FUTURE = 4_000_000_000


@pytest.mark.parametrize("until", [0, FAR_FUTURE], ids=["cleared", "in force"])
@pytest.mark.parametrize("verb", ["hold", "open", "pause"])
def test_the_dry_run_ends_although_a_node_has_an_override(tmp_path, verb, until):
    """If the dry run saw the removed override again, it would plan the removal forever."""
    override = json.dumps({"verb": verb, "at": 1, "until": until})
    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps(m.node("a", annotations={OVERRIDE_ANNOTATION: override})))
    command = [*TAINTWISE, "run", "--cleanup", "--dry-run", "-f", dump, "-o", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert json.loads(done.stdout)["actions"] == []
