"""`make release`, and each of its files installed as its user would."""

import hashlib
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from chart.release import NAME, Replica, helm, submit
from controlplane import free_port, tool, wait_until
from controlplane import manifests as m
from support.cli import ROOT
from taintwise import __version__

URL = "https://downloads.example.com/v1"
WHEEL, ARCHIVE = f"taintwise-{__version__}-py3-none-any.whl", f"kubectl-taintwise-{__version__}.tar.gz"
CHECK = ("check", ROOT / "examples" / "tolerates-everything", "--fail-on=never")


def run(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def with_programs(*programs, **variables):
    folders = [str(Path(program).parent) for program in programs]
    return os.environ | {"PATH": os.pathsep.join([*folders, os.defpath]), **variables}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("release"), free_port()
    values = {
        "dryRun": False,
        "policy": {"restrict": [{"taint": {"key": "gpu"}, "action": "deny"}]},
        "bindAddress": "127.0.0.1",
        "metrics": {"port": free_port()},
        "webhook": {"port": port, "url": f"https://127.0.0.1:{port}"},
    }
    (folder / "values.yaml").write_text(yaml.safe_dump(values))
    settings = (
        f"VENV={sys.prefix}",
        f"DIST={folder}/dist",
        f"RELEASE_URL={URL}/",
        f"RELEASE_VALUES={folder}/values.yaml",
    )
    is_installed = f"--assume-old={sys.prefix}/.installed-dev"
    run("make", "release", is_installed, *settings, cwd=ROOT, env=with_programs(tool("helm")))
    return folder / "dist"


def test_every_file_has_its_checksum(dist):
    listed = dict(line.split()[::-1] for line in (dist / "SHA256SUMS").read_text().splitlines())
    files = [file for file in dist.iterdir() if file.name != "SHA256SUMS"]
    assert listed == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert len(listed) == 5


def test_the_wheel_holds_all_that_the_program_reads(dist, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "-t", tmp_path, dist / WHEEL)
    source = ROOT / "src" / "taintwise"
    wanted = [file for file in source.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    assert [file for file in wanted if not (tmp_path / "taintwise" / file.relative_to(source)).is_file()] == []
    done = run(sys.executable, tmp_path / "bin" / "taintwise", *CHECK, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "never-fails-over" in done.stdout


def test_the_packaged_chart_installs(dist, api_server):
    where = ("--namespace", NAME, "--create-namespace", "--kubeconfig", api_server.kubeconfig())
    helm("install", NAME, dist / f"taintwise-{__version__}.tgz", *where)
    (container,) = api_server.client.get("Deployment", NAME, NAME)["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"localhost/taintwise:{__version__}"


def test_the_plain_manifests_give_a_working_webhook(dist, api_server, tmp_path):
    file = dist / f"taintwise-{__version__}-manifests.yaml"
    assert "managed-by: Helm" not in file.read_text()
    run(
        tool("kubectl"), "--kubeconfig", api_server.kubeconfig(), "--cache-dir", tmp_path / "cache", "apply", "-f", file
    )
    replica = Replica(api_server, tmp_path, own_ports=False)
    try:
        replica.start()
        wait_until(lambda: submit(api_server, m.pod("a", tolerations=[m.toleration("gpu")])).verdict == "denied")
    finally:
        replica.finish()


@pytest.fixture
def plugin(dist, tmp_path):
    """conda-forge and Debian have no krew. These are its checks of a manifest, and its steps to install one."""
    manifest = yaml.safe_load((dist / "taintwise.yaml").read_text())
    spec, (platform,) = manifest["spec"], manifest["spec"]["platforms"]
    assert (manifest["apiVersion"], manifest["kind"]) == ("krew.googlecontainertools.github.com/v1alpha2", "Plugin")
    assert manifest["metadata"]["name"] == NAME
    assert re.fullmatch(r"v\d+\.\d+\.\d+", spec["version"])
    assert len(spec["shortDescription"].splitlines()) == 1
    (requirement,) = platform["selector"]["matchExpressions"]
    assert (requirement["key"], requirement["operator"], sys.platform in requirement["values"]) == ("os", "In", True)
    assert platform["uri"] == f"{URL}/{ARCHIVE}"
    assert platform["sha256"] == hashlib.sha256((dist / ARCHIVE).read_bytes()).hexdigest()
    store, link = tmp_path / "a store" / spec["version"], tmp_path / "bin" / f"kubectl-{NAME}"
    with tarfile.open(dist / ARCHIVE) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(store)
    link.parent.mkdir()
    link.symlink_to(store / platform["bin"])
    return link


def test_kubectl_finds_the_plugin_and_a_failed_first_run_leaves_nothing(plugin, tmp_path):
    (plugin.parent / "python3").write_text('#!/bin/sh\n[ "$2" = -c ]\n')  # new enough, but with no venv module
    (plugin.parent / "python3").chmod(0o755)
    done = run(tool("kubectl"), NAME, "--version", env=with_programs(plugin), cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Run the command again to retry" in done.stderr
    assert list(plugin.resolve().parent.glob("venv*")) == []


@pytest.mark.conformance
def test_the_plugin_installs_the_wheel_and_its_dependencies_once(plugin, tmp_path):
    environment = with_programs(plugin, sys.executable)
    first = run(tool("kubectl"), NAME, *CHECK, env=environment, cwd=tmp_path)
    assert "never-fails-over" in first.stdout
    second = run(tool("kubectl"), NAME, "--version", env=environment, cwd=tmp_path)
    assert (second.stdout, second.stderr) == (f"taintwise {__version__}\n", "")
