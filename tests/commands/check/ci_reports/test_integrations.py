"""The pre-commit hook, the GitHub Action, shell completion and the Policy's schema."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import jsonschema
import pytest
import yaml

import taintwise as package
from controlplane import tool
from support.cli import ROOT, taintwise
from taintwise.policy.reading import load_policy

BIN = Path(sys.executable).parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INPUTS = {"PATHS": "apps", "POLICY": "", "BASELINE": "", "FAIL_ON": "error", "SARIF_FILE": "out.sarif"}
INPUTS |= {"FAIL_ON_UNREAD": "false", "PULL": "false"}


def run(*command, cwd, **env):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | {key: str(env[key]) for key in env}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)


def test_the_hooks_verdict_does_not_depend_on_what_is_staged(gateway_example):
    manifest = ROOT / ".pre-commit-hooks.yaml"
    assert run("pre-commit", "validate-manifest", manifest, cwd=gateway_example).returncode == 0
    (hook,) = yaml.safe_load(manifest.read_text())
    # As published, but from this environment, since installing a second one would take a minute.
    config = {"repos": [{"repo": "local", "hooks": [hook | {"language": "system"}]}]}
    (gateway_example / ".pre-commit-config.yaml").write_text(json.dumps(config))
    (gateway_example / "notes.txt").write_text("unrelated")
    run("git", "init", cwd=gateway_example)
    for staged in ("notes.txt", "apps/nodes.yaml", "apps/gateway.yaml"):
        run("git", "add", ".pre-commit-config.yaml", staged, cwd=gateway_example)
        done = run("pre-commit", "run", cwd=gateway_example, PRE_COMMIT_HOME=gateway_example / ".git" / "cache")
        assert (done.returncode, "3 errors in 1 workload and 3 nodes" in done.stdout) == (1, True), done.stdout


def test_actionlint_accepts_the_action_and_its_steps(tmp_path):
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    use = {"uses": "./", "with": {name: each["default"] for name, each in ACTION["inputs"].items()}}
    job = {"runs-on": "ubuntu-latest", "steps": [use, *ACTION["runs"]["steps"]]}
    (tmp_path / ".github" / "workflows").mkdir(parents=True)
    (tmp_path / "action.yml").write_text((ROOT / "action.yml").read_text())
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"check": job}}
    (tmp_path / ".github" / "workflows" / "use.yml").write_text(yaml.safe_dump(workflow))
    run("git", "init", cwd=tmp_path)
    done = run(tool("actionlint"), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")


def run_step(position, checkout, runner, **env):
    script = ACTION["runs"]["steps"][position]["run"]
    env |= {"RUNNER_TEMP": runner, "GITHUB_STEP_SUMMARY": runner / "summary.md"}
    return run("bash", "-eo", "pipefail", "-c", script, cwd=checkout, **env)


@pytest.fixture
def runner(tmp_path_factory):
    """The runner's temporary folder, where the Action's Python is this one and runs the source under test."""
    folder = tmp_path_factory.mktemp("runner")
    venv.create(folder / "taintwise")
    (site_packages,) = folder.glob("taintwise/lib/*/site-packages")
    (site_packages / "under-test.pth").write_text(f"{ROOT / 'src'}\n{sysconfig.get_path('purelib')}\n")
    return folder


def plant_modules(checkout):
    for name in ("venv.py", "sitecustomize.py", "yaml.py", "pip/__init__.py", "taintwise/__init__.py"):
        (checkout / name).parent.mkdir(exist_ok=True)
        (checkout / name).write_text(f"open({str(checkout / 'ran')!r}, 'w')\n")


def test_the_action_annotates_summarises_and_fails(gateway_example, runner):
    (gateway_example / "apps").rename(gateway_example / "my apps; exit 0")
    plant_modules(gateway_example)
    inputs = INPUTS | {"PATHS": "my apps; exit 0\n", "FAIL_ON_UNREAD": "true", "PULL": "true"}
    assert inputs.keys() == ACTION["runs"]["steps"][-1]["env"].keys()
    done = run_step(-1, gateway_example, runner, PYTHONPATH=gateway_example, **inputs)
    assert (done.returncode, done.stdout.count("::error file=my apps; exit 0/gateway.yaml,line=17")) == (1, 3)
    assert done.stdout.startswith("Nothing to pull: the input refers to no remote chart")
    assert "`ignores-cordon`" in (runner / "summary.md").read_text()
    assert len(json.loads((gateway_example / "out.sarif").read_text())["runs"][0]["results"]) == 3
    assert not (gateway_example / "ran").exists()


def test_the_action_writes_no_sarif_through_a_planted_link(gateway_example, runner):
    (runner / "profile").write_text("mine")
    (gateway_example / "out.sarif").symlink_to(runner / "profile")
    done = run_step(-1, gateway_example, runner, **INPUTS | {"FAIL_ON": "never"})
    assert (done.returncode, "symbolic link" in done.stderr, (runner / "profile").read_text()) == (2, True, "mine")


def test_the_actions_install_step_runs_nothing_from_the_checkout(gateway_example, tmp_path_factory):
    plant_modules(gateway_example)
    runner = tmp_path_factory.mktemp("runner")
    # pip stops at the missing constraints file, before it needs a package index.
    done = run_step(0, gateway_example, runner, PYTHONPATH=gateway_example, GITHUB_ACTION_PATH=runner)
    assert "constraints.txt" in done.stderr
    assert not (gateway_example / "ran").exists()


def test_the_action_uploads_only_downloads():
    (step,) = [step for step in ACTION["runs"]["steps"] if "uses" in step]
    assert [path.rpartition("/")[2] for path in step["with"]["path"].splitlines()] == ["trees", "index"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("taintwise si", "simulate"),
        ("taintwise check --fail-on-", "--fail-on-unread"),
        ("taintwise check -o sa", "sarif"),
    ],
)
def test_the_shell_completes(tmp_path, typed, offered):
    words = {"COMP_WORDS": typed, "COMP_CWORD": len(shlex.split(typed)) - 1}
    assert run("taintwise", cwd=tmp_path, _TAINTWISE_COMPLETE="complete_bash", **words).stdout.split() == [offered]


@pytest.mark.parametrize("program", ["taintwise", "kubectl-taintwise"])
def test_version(tmp_path, program):
    assert run(program, "--version", cwd=tmp_path).stdout == f"taintwise {package.__version__}\n"


@pytest.fixture(scope="module")
def schema():
    made = taintwise("schema").json
    jsonschema.Draft202012Validator.check_schema(made)
    return jsonschema.Draft202012Validator(made)


@pytest.mark.parametrize(
    ("sections", "is_valid"),
    [
        ("gates: [{name: a, taint: {key: k, effect: NoSchedule}, stableFor: 1m30s, nodeSelector: a=b}]", True),
        ("limits: {maxDisruptedNodes: 3, maxDisruptedNodesPerHour: 25%}", True),
        ("inject: [{match: {labels: a=b}, tolerations: [{key: k, effect: NoExecute, tolerationSeconds: 5}]}]", True),
        ("evict: {taints: ['*'], maxPerOwner: null}", True),
        ("gates: [{name: a, taint: {key: k, effect: NoSchedule}, stableFor: 10}]", False),
        ("gates: [{name: a}]", False),
        ("limits: {maxDisruptedNodes: many}", False),
        ("roles: [{match: {}, role: boss}]", False),
        ("pause: true", False),
    ],
)
def test_the_schema_agrees_with_the_reader(schema, tmp_path, sections, is_valid):
    text = f"apiVersion: taintwise.dev/v1alpha1\nkind: Policy\n{sections}\n"
    (tmp_path / "policy.yaml").write_text(text)
    assert schema.is_valid(yaml.safe_load(text)) is is_valid
    try:
        load_policy([tmp_path / "policy.yaml"])
    except package.InputError:
        assert not is_valid
    else:
        assert is_valid
