"""The manual says what the product does."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from support.cli import ROOT, taintwise
from taintwise.cli.main import COMMANDS, build_app
from taintwise.commands.check.rules.registry import RULES
from taintwise.policy.reading import load_policy

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=[str(page.relative_to(ROOT)) for page in chosen])


def fits(shown, printed):
    """`...` stands for any text, and on a line of its own for any lines."""
    pattern = re.escape(shown).replace(re.escape("...\n"), ".*").replace(re.escape("..."), ".*")
    return re.fullmatch(pattern, printed, re.DOTALL)


@pytest.fixture
def clone(tmp_path):
    for folder in ("examples", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


@pages_with("console")
def test_a_session_prints_what_the_page_shows(page, clone, renderers):
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            program, *arguments = shlex.split(command)
            assert program in ("taintwise", "cp"), "a command that needs other tools or a cluster goes in an sh block"
            if program == "taintwise":
                done = taintwise(*arguments, cwd=clone)
                assert (done.err, done.code in (0, 1)) == ("", True), command
                assert fits(shown, done.out), f"{command}\n{done.out}"
            else:
                subprocess.run([program, *arguments], cwd=clone, check=True)


@pages_with("sh")
def test_a_command_on_the_readers_own_files_is_well_formed(page):
    group = typer.main.get_command(build_app(COMMANDS))
    lines = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in re.findall(r"(?:^|[|;] )taintwise ([^|>#\n]*)", lines, re.MULTILINE):
        name, *arguments = shlex.split(line)
        command = group.commands[name]
        if hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        assert command.make_context(name, arguments).args == []


@pages_with("python")
def test_a_program_runs(page, clone):
    for block in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", block], cwd=clone, check=True)


@pages_with("yaml")
def test_a_policy_loads(page, tmp_path):
    for block in blocks(page, "yaml"):
        if re.match(
            "apiVersion: taintwise|(clusters?|gates|problems|evict|limits|inject|restrict|customResources):", block
        ):
            header = "" if block.startswith("apiVersion") else "apiVersion: taintwise.dev/v1alpha1\nkind: Policy\n"
            (tmp_path / "policy.yaml").write_text(header + block)
            assert load_policy([tmp_path / "policy.yaml"]).places


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_every_rule_has_a_case(rule):
    assert any(f'"{rule.name}"' in file.read_text() for file in Path(ROOT, "tests").rglob("test_*.py"))


def test_every_example_has_a_fault():
    clusters = {
        name
        for each in taintwise("check", "examples", "-o", "json", cwd=ROOT).json["findings"]
        for name in each["clusters"]
    }
    assert clusters == {folder.name for folder in (ROOT / "examples").iterdir() if folder.is_dir()}


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs/project/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/.]+)`", page)
    missing = [path for path in paths if not (ROOT / "src/taintwise" / path).exists() and not (ROOT / path).exists()]
    assert paths
    assert missing == []
