"""On a terminal, text wraps at words. Paths, commands and patches stay whole, and piped output is not wrapped."""

import json
import subprocess

import pytest

from controlplane import manifests as m
from support.cli import ROOT, on_a_terminal, taintwise
from taintwise.commands.common.terminal import Style, Verbatim, paragraphs
from taintwise.commands.common.wrapping import without_colour, wrap_line


def lines_at_80_columns(*arguments, stdout=None):
    return without_colour(on_a_terminal(*arguments, stdout=stdout)).splitlines()


@pytest.mark.parametrize(
    "whole",
    [
        "kubectl taint nodes n1 dedicated:NoSchedule-",
        "kubectl describe pod a -n a",
        "kubectl get nodes,pods -A -o json | taintwise explain --pending -f -",
        "taintwise check . --fail-on warning",
        "`cluster.complete: true`",
        "{key: gpu, operator: Exists}",
        "'my folder/web.yaml'",
        "charts/a-long-name/templates/deployment.yaml:12",
    ],
)
def test_what_the_user_copies_is_never_broken(whole):
    assert wrap_line(f"Now use {whole} and then wait.", 10, "", "  ") == [
        "Now use",
        f"  {whole}",
        "  and then",
        "  wait.",
    ]


def test_a_sentence_about_a_program_is_not_a_command():
    lines = wrap_line(
        "kubectl describe does not show a pod's affinity, so taintwise cannot check that pod's nodes.", 20
    )
    assert max(map(len, lines)) <= 20


def test_colour_takes_no_room_and_a_verbatim_line_is_kept():
    style = Style(colour=True, width=12)
    report = paragraphs([style.paint("one two six ten", "bold"), Verbatim("+ one two six ten")], style=style)
    assert without_colour(report).splitlines() == ["one two six", "  ten", "+ one two six ten"]


def test_a_report_fits_80_columns_and_has_the_words_of_the_piped_report(tmp_path):
    name = "a-deployment-with-a-name-that-makes-the-heading-too-long"
    (tmp_path / "d.json").write_text(json.dumps([m.deployment(name, tolerations=[m.toleration()])], indent=1))
    shown = lines_at_80_columns("check", tmp_path / "d.json")
    piped = taintwise("check", tmp_path / "d.json").out
    # Only the path of the file may be wider than the terminal.
    assert [line for line in shown if len(line) > 80 and not line.endswith("d.json:33")] == []
    assert " ".join(shown).split() == piped.split()
    assert any(line.endswith(f"] Deployment default/{name}") for line in piped.splitlines())


def test_the_diff_of_a_fix_is_not_wrapped():
    folder = ROOT / "examples" / "early-pods"
    diff = taintwise("fix", folder).out.partition("\n\n")[0].splitlines()
    assert lines_at_80_columns("fix", folder)[: len(diff)] == diff


@pytest.mark.parametrize("arguments", [("rules", "no " * 40), ("check", "--fail-on", "an-unknown-level-of-severity")])
def test_an_error_is_wrapped_even_if_the_report_is_piped(arguments):
    shown = lines_at_80_columns(*arguments, stdout=subprocess.DEVNULL)
    piped = taintwise(*arguments).err
    assert max(map(len, piped.splitlines())) > 80
    assert shown[-1].startswith("  ")
    assert " ".join(shown).split() == piped.split()
