"""`taintwise.__all__` is the whole Python surface, for the interpreter and for a type checker alike."""

import ast
import inspect
import typing
from pathlib import Path

import pytest

import taintwise
from support.cli import ROOT

EXAMPLE = ROOT / "examples" / "tolerates-everything"
FUNCTIONS = [name for name in taintwise.__all__ if name.islower()]


def types_in(annotation):
    """Yield taintwise's classes in an annotation such as `tuple[Finding, ...] | None`."""
    if inspect.isclass(annotation) and annotation.__module__.startswith("taintwise."):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from types_in(argument)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_type_that_a_function_returns_is_exported(name):
    for result_type in types_in(inspect.signature(getattr(taintwise, name)).return_annotation):
        assert getattr(taintwise, result_type.__name__) is result_type


def test_findings_from_two_runs_on_the_same_files_are_equal():
    first = taintwise.check(taintwise.load(EXAMPLE))
    second = taintwise.check(taintwise.load(EXAMPLE))
    assert first.findings[0].workload is not second.findings[0].workload
    assert first.findings == second.findings
    assert len({*first.findings, *second.findings}) == len(first.findings)
    assert first.findings[0] != first.findings[1]


def test_type_checkers_see_the_same_exports_as_a_star_import():
    tree = ast.parse(Path(taintwise.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "taintwise" in node.module]
    static = {alias.asname: node.module for node in imports for alias in node.names}
    assert static == {name: getattr(taintwise, name).__module__ for name in taintwise.__all__}


def test_the_manual_names_every_function():
    manual = (ROOT / "docs/reference/python-api.md").read_text()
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
