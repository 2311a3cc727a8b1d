"""Each rule's page tells the truth: its examples and its claim about `fix` are run.

A page has the sections in SECTIONS. In an example, a line such as "`web.yaml`:" names the file in the code block below
it. The corrected example shows only the files that change. The last section starts with "Yes" and gives the `fix`
command, or starts with "No".
"""

import json
import re
import shlex
from importlib import resources

import pytest
from typer.testing import CliRunner

from taintwise.cli.main import build_app
from taintwise.commands.check.rules.registry import RULES

SECTIONS = ["What it finds", "Why it matters", "Failing example", "Corrected example", "Can taintwise fix it?"]

pytestmark = pytest.mark.usefixtures("in_an_empty_folder", "renderers")
every_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)


def run(*arguments):
    """Run a command in this process, and return what it printed."""
    result = CliRunner().invoke(build_app((arguments[0],)), arguments, catch_exceptions=False)
    assert result.exit_code in (0, 1), result.output
    return result.stdout


def sections(rule):
    """Return the text of each section of the rule's page, by heading."""
    return dict(re.findall(r"^## ([^\n]+)\n\n(.*?)(?=^## |\Z)", rule.read_page(), re.DOTALL | re.MULTILINE))


def example_files(rule, heading):
    files = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```$", sections(rule)[heading], re.DOTALL | re.MULTILINE))
    assert files, f"{heading} has no named file"
    return files


def write_example(rule, heading, folder):
    for name, text in example_files(rule, heading).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def findings():
    """Check the working folder, and return the severity of each rule that has a finding."""
    report = json.loads(run("check", ".", "-o", "json"))
    return {(finding["rule"], finding["severity"]) for finding in report["findings"]}


def reported_rules():
    return {name for name, _ in findings()}


def test_the_pages_and_the_rules_have_the_same_names():
    pages = resources.files("taintwise.commands.check.rules").joinpath("pages").iterdir()
    assert {page.name for page in pages} == {f"{rule.name}.md" for rule in RULES}


@every_rule
def test_the_page_has_every_section(rule):
    assert list(sections(rule)) == SECTIONS


@every_rule
def test_the_failing_example_fails_and_the_corrected_example_passes(rule, tmp_path):
    write_example(rule, "Failing example", tmp_path)
    assert rule.name in reported_rules()

    write_example(rule, "Corrected example", tmp_path)
    assert [(name, severity) for name, severity in findings() if name == rule.name or severity != "note"] == []


@every_rule
def test_fix_does_what_the_page_says(rule, tmp_path):
    claim = " ".join(sections(rule)["Can taintwise fix it?"].split())
    assert claim.startswith(("Yes", "No."))
    is_fixable = claim.startswith("Yes")
    command = re.search(r"`taintwise (fix .*?)`", claim)[1] if is_fixable else "fix ."
    write_example(rule, "Failing example", tmp_path)

    # If the page says that an option is needed, `fix` must leave the finding without that option.
    if command != "fix .":
        run("fix", ".", "--write")
        assert rule.name in reported_rules()

    run(*shlex.split(command), "--write")
    is_fixed = rule.name not in reported_rules()
    assert is_fixed == is_fixable


@every_rule
def test_the_terminal_shows_the_whole_page(rule):
    def words(text):
        return re.sub(r"```\w*|^#+ ", "", text, flags=re.MULTILINE).split()

    printed = run("rules", rule.name)
    assert "```" not in printed
    assert words(printed) == words(run("rules", rule.name, "-o", "markdown"))
