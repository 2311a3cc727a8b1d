"""The Python names that docs/reference/python-api.md shows at release 484b917 still work.

Everything is reached through `import taintwise`, so an internal module can move or change freely.
"""

import inspect

import pytest

import taintwise
from support.cli import ROOT

SIMULATE_OPTIONS = "selector pool zone taints resource max_unavailable surge down_for condition namespace cluster_name"
# For each function: how many arguments the manual passes by position, and the keywords that the manual names.
CALLS = {
    "load": (
        2,
        "policy cluster kubeconfig context installation namespace exclude values set_values var_files run_helmfile",
    ),
    "check": (1, "namespace selector"),
    "apply_baseline": (2, ""),
    "write_baseline": (2, ""),
    "explain": (2, "namespace cluster_name"),
    "explain_pending": (1, "namespace selector"),
    "simulate": (4, SIMULATE_OPTIONS),
    "simulate_each": (4, SIMULATE_OPTIONS),
    "matrix": (1, "namespace selector cluster_name"),
    "fix": (1, "write allow_pools assume_no_other_taints namespace selector"),
    "diff": (2, "namespace selector"),
    "load_version": (1, ""),
    "pull": (2, "revisions policy exclude"),
    "snapshot": (1, "kubeconfig context namespace"),
}
# For each type: the attributes that the manual names.
ATTRIBUTES = {
    "Inventory": "errors",
    "CheckResult": "findings waived fails assumptions unread",
    "Finding": "rule severity object message hint location pods nodes pools",
    "Location": "file line text",
    "Severity": "ERROR",
    "Explanation": "schedulable assumptions unread",
    "NodeExplanation": "assumptions unread",
    "PendingPods": "assumptions unread",
    "Simulation": "is_harmful assumptions unread",
    "Ranking": "assumptions unread",
    "Matrix": "assumptions unread",
    "FixResult": "assumptions unread",
    "DiffResult": "assumptions unread",
    "Snapshot": "items assumptions",
}
OTHER_TYPES = (
    "Group Blocker Eviction PreemptionOption TaintExplanation PodOutcome Outcome TimelineEntry NodeImpact Table Row "
    "Cell Answer Fix FileChange Patch Unfixed Comparison Difference Aspect PoolChange PullResult Pulled PullStatus"
)


@pytest.mark.parametrize("name", CALLS)
def test_a_function_takes_the_arguments_that_the_manual_shows(name):
    positional, keywords = CALLS[name]
    signature = inspect.signature(getattr(taintwise, name))
    signature.bind(*[None] * positional)  # raises TypeError if a new argument is required
    assert set(keywords.split()) <= set(signature.parameters)
    signature.bind(*[None] * positional, **dict.fromkeys(keywords.split()))


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_type_has_the_attributes_that_the_manual_shows(name):
    public_type = getattr(taintwise, name)
    assert [attribute for attribute in ATTRIBUTES[name].split() if not hasattr(public_type, attribute)] == []


def test_every_name_in_the_manual_is_exported():
    assert {*CALLS, *ATTRIBUTES, *OTHER_TYPES.split()} <= set(taintwise.__all__)


def test_both_errors_can_be_caught_as_one():
    assert issubclass(taintwise.InputError, taintwise.TaintwiseError)
    assert issubclass(taintwise.ClusterError, taintwise.TaintwiseError)


def test_the_example_in_the_manual_still_runs():
    inventory = taintwise.load(ROOT / "examples" / "tolerates-everything")
    result = taintwise.check(inventory)
    assert all(finding.location.line for finding in result.findings)
    assert result.fails(taintwise.Severity.ERROR)
    assert taintwise.explain(inventory, "deploy/gateway").schedulable
    assert taintwise.simulate(inventory, "fail", "worker-1").is_harmful
