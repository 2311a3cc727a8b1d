"""`taintwise.__all__` is the whole Python surface, for the interpreter and for a type checker alike."""

import ast
import inspect
from pathlib import Path

import pytest

import taintwise
from commands import ROOT
from compatibility import python_api

FUNCTIONS = [name for name in taintwise.__all__ if name.islower()]


def test_every_type_in_a_result_is_exported():
    types = python_api.result_types()
    assert {"Simulation", "PodOutcome", "Outcome"} <= set(types)
    assert [name for name, cls in types.items() if getattr(taintwise, name, None) is not cls] == []


def test_type_checkers_see_the_same_exports_as_a_star_import():
    tree = ast.parse(Path(taintwise.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "taintwise" in node.module]
    static = {alias.asname: node.module for node in imports for alias in node.names}
    assert static == {name: getattr(taintwise, name).__module__ for name in taintwise.__all__}


def test_the_manual_names_every_function():
    manual = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in FUNCTIONS if f"`{name}" not in manual] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_function_swallows_an_unknown_keyword(name):
    with pytest.raises(TypeError, match="poool"):
        inspect.signature(getattr(taintwise, name)).bind_partial(poool="gpu")


def test_a_misspelt_keyword_or_value_raises():
    inventory = taintwise.load(ROOT / "examples" / "tolerates-everything")
    with pytest.raises(TypeError, match="poool"):
        taintwise.simulate(inventory, "fail", "worker-1", poool="gpu")
    with pytest.raises(taintwise.InputError, match="cpu is not a resource: use memory, disk or pid"):
        taintwise.simulate(inventory, "pressure", "worker-1", resource="cpu")


def test_one_string_in_place_of_a_list_is_not_taken_for_its_letters():
    folder = ROOT / "examples" / "tolerates-everything"
    assert taintwise.check(taintwise.load(folder, exclude="*.json")).findings
    assert taintwise.snapshot(str(folder / "gateway.yaml")).items
