"""The Python API gives the same answers as the command line, and its types are exported and documented."""

import copy
import inspect

import msgspec
import pytest
import yaml

import taintwise
from compatibility.surface import INPUTS, JSON_COMMANDS
from compatibility.test_exports import types_in
from support.cli import ROOT
from support.cli import taintwise as run_cli

NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [{"name": "web"}]}}
COMMANDS = JSON_COMMANDS | {"pull": "pull cluster.yaml"}
CALLS = {
    "check": lambda inventory: taintwise.apply_baseline(taintwise.check(inventory), "stale-baseline.json"),
    "explain": lambda inventory: taintwise.explain(inventory, "deploy/trainer"),
    "explain node": lambda inventory: taintwise.explain(inventory, "node/retiring"),
    "explain --pending": taintwise.explain_pending,
    "simulate": lambda inventory: taintwise.simulate(inventory, "fail", "retiring"),
    "simulate --each": lambda inventory: taintwise.simulate_each(inventory, "fail"),
    "fix": lambda inventory: taintwise.fix(inventory, assume_no_other_taints=True),
    "diff": lambda inventory: taintwise.diff(inventory, taintwise.load("changed.yaml")),
    "matrix": taintwise.matrix,
    "drain": lambda inventory: taintwise.rehearse_drain(inventory, "retiring"),
    "snapshot": lambda _: taintwise.snapshot("cluster.yaml"),
    "pull": lambda _: taintwise.pull("cluster.yaml"),
}
# Fields of an internal type. The manual does not show these fields, or shows only their text.
INTERNAL_FIELDS = {
    *("Inventory.clusters", "Inventory.unsplit", "Finding.workload", "Status.policy", "Status.report", "Action.reason"),
    *("Event.max_unavailable", "Event.surge", "Event.down_for"),
}
TYPES = [getattr(taintwise, name) for name in taintwise.__all__ if inspect.isclass(getattr(taintwise, name))]


@pytest.mark.parametrize("name", CALLS)
def test_to_dict_equals_the_json_output(name, monkeypatch):
    monkeypatch.chdir(INPUTS)
    result = CALLS[name](taintwise.load("cluster.yaml"))
    assert result.to_dict() == run_cli(*COMMANDS[name].split(), "-o", "json").json


def test_status_and_a_live_rehearsal_equal_the_json_output(api_server):
    api_server.client.create(NODE)
    kubeconfig = api_server.kubeconfig()
    printed = run_cli("status", "n1", "--kubeconfig", kubeconfig, "-o", "json").json
    assert taintwise.status("n1", kubeconfig=kubeconfig).to_dict() == printed

    inventory = taintwise.load(kubeconfig=kubeconfig)
    printed = run_cli("drain", "n1", "--dry-run", "--kubeconfig", kubeconfig, "-o", "json").json
    assert taintwise.rehearse_drain(inventory, "n1", kubeconfig=kubeconfig).to_dict() == printed
    assert "read_limits=True" in taintwise.rehearse_drain(inventory, "n1").to_dict()["assumptions"][0]["message"]


def test_every_type_inside_a_result_is_exported():
    with_internal_type = set()
    for public_type in TYPES:
        if issubclass(public_type, msgspec.Struct):
            for field in msgspec.structs.fields(public_type):
                if any(inner not in TYPES for inner in types_in(field.type)):
                    with_internal_type.add(f"{public_type.__name__}.{field.name}")
    assert with_internal_type == INTERNAL_FIELDS


def test_the_manual_names_every_type():
    manual = (ROOT / "docs/reference/python-api.md").read_text()
    assert [public_type for public_type in TYPES if f"`{public_type.__name__}`" not in manual] == []


@pytest.mark.parametrize("function", [taintwise.load, taintwise.snapshot, taintwise.pull])
def test_an_empty_list_of_paths_is_refused(function, tmp_path):
    for paths in ([], (), tmp_path.glob("*.yaml")):
        with pytest.raises(taintwise.InputError, match="the list of paths is empty"):
            function(paths)


def test_objects_in_memory_give_the_findings_of_their_file():
    def findings(inventory):
        return [(finding.rule, finding.object) for finding in taintwise.check(inventory).findings]

    objects = list(yaml.safe_load_all((INPUTS / "cluster.yaml").read_text()))
    unchanged = copy.deepcopy(objects)
    assert findings(taintwise.load_objects(iter(objects))) == findings(taintwise.load(INPUTS / "cluster.yaml")) != []
    assert objects == unchanged


def test_a_finding_gives_the_position_of_its_object_and_no_secret():
    container = {"name": "web", "env": [{"name": "X", "value": "hunter2"}]}
    pod = POD | {"spec": {"containers": [container], "tolerations": [{"key": "a", "operator": "Existz"}]}}
    finding = taintwise.check(taintwise.load_objects([NODE, None, pod])).findings[0]
    assert (finding.rule, finding.location.file, finding.location.line) == ("invalid-toleration", "<objects>", 3)
    assert "hunter2" not in repr(finding.location)


def test_a_policy_among_the_objects_applies():
    policy = yaml.safe_load((INPUTS / "evict.yaml").read_text())
    assert taintwise.load_objects([NODE, policy]).single().policy.evict is not None


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], "nothing to load"),
        ([NODE, "pod.yaml"], "found str"),
        ([NODE, {"metadata": {"name": "web"}}], "has no kind"),
        ([NODE, {"kind": "Pod", "api_version": "v1"}], "has no apiVersion"),
        ([NODE | {"spec": object()}], "cannot be written as JSON"),
    ],
)
def test_bad_objects_are_refused(objects, message):
    with pytest.raises(taintwise.InputError, match=message):
        taintwise.load_objects(objects)


@pytest.mark.parametrize(
    ("tolerations", "taint", "expected"),
    [
        ([{"key": "gpu", "operator": "Exists"}], "gpu=a100:NoSchedule", True),
        ({"key": "gpu", "value": "t4", "effect": None}, "gpu=a100:NoSchedule", False),
        ([{"operator": "Exists"}], {"key": "a", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}, True),
        ([taintwise.Toleration("a", effect="NoSchedule")], taintwise.Taint("a", effect="NoExecute"), False),
        (None, "gpu:NoSchedule", False),
    ],
)
def test_tolerates(tolerations, taint, expected):
    assert taintwise.tolerates(tolerations, taint) is expected


@pytest.mark.parametrize(
    ("toleration", "taint"),
    [
        ({"efect": "NoSchedule"}, "a:NoSchedule"),
        ({"operator": "exists"}, "a:NoSchedule"),
        ({}, "a"),
        ({}, {"key": "a"}),
    ],
)
def test_tolerates_refuses_a_typo(toleration, taint):
    with pytest.raises(taintwise.InputError):
        taintwise.tolerates([toleration], taint)
