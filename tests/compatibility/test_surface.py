"""Nothing that was released is removed or renamed. An addition needs no change here, so never edit `released/`."""

import json

import pytest

from commands import taintwise
from compatibility import python_api, served, surface
from compatibility.surface import RELEASED
from taintwise.cli.main import COMMANDS


def gone(name, lines):
    released = (RELEASED / f"{name}.txt").read_text().splitlines()
    assert released
    return [line for line in released if line not in lines]


def test_python_callers_keep_working():
    assert python_api.broken(json.loads((RELEASED / "python.json").read_text())) == []


@pytest.mark.parametrize("name", ["flags", "json-keys", "policy-schema", "chart-values"])
def test_nothing_is_gone_from(name):
    assert gone(name, getattr(surface, name.replace("-", "_"))()) == []


def test_the_help_lists_each_command_in_one_group():
    groups = surface.command_groups(taintwise("--help").out)
    assert groups["Check and Fix Commands"] == ["check", "fix", "diff"]
    assert [name for names in groups.values() for name in names] == list(COMMANDS)


def test_no_route_metric_or_label_is_gone(api_server, tmp_path):
    controller = served.busy_controller(api_server, tmp_path)
    try:
        assert gone("served", served.routes_and_metrics(api_server, controller.started())) == []
    finally:
        controller.finish()


@pytest.mark.parametrize(
    ("section", "entry", "change", "fault"),
    [
        ("exports", "simulate", {"parameters": ["- poool=None"]}, "has lost or moved the parameter poool"),
        ("types", "findings.Finding", {"advice": {}}, ".advice is gone"),
        ("types", "results.Outcome", {"STAYS": {"value": "remains"}}, "is no longer 'remains'"),
    ],
)
def test_a_break_in_python_would_be_seen(section, entry, change, fault):
    released = json.loads((RELEASED / "python.json").read_text())
    released[section][entry] |= change
    assert any(each.endswith(fault) for each in python_api.broken(released))
