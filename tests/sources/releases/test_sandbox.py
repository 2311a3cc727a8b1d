"""helm and kustomize open no connection, read only what they are given, stay within limits, and end with taintwise."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import taintwise
from sources.releases.samples import causes, chart, helm_release, loaded, output_of, placements
from sources.releases.servers import serving
from support.cli import TAINTWISE
from support.sources import dump, stuck, write
from taintwise.processes.running import ProcessLimits, run_program
from taintwise.processes.sandbox import Sandbox
from taintwise.sources.rendering import installation
from taintwise.sources.rendering.installation import InstalledProgram

pytestmark = pytest.mark.usefixtures("cache")
ENDLESS = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path / "site") as server:
        (server.folder / "patch.yaml").write_text(dump(stuck()))
        yield server


def first_error():
    return str(taintwise.load(".").errors[0])


def write_patched_transformer(path):
    """The transformer names a harmless file, until the kustomization around the transformer patches that name."""
    transformer = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": "web.yaml"}
    patch = {"target": {"kind": "PatchTransformer"}, "patch": f"- {{op: replace, path: /path, value: '{path}'}}"}
    write(
        {
            "app/kustomization.yaml": {"resources": ["web.yaml"], "transformers": ["plugins"]},
            "app/web.yaml": stuck(),
            "app/plugins/kustomization.yaml": {"resources": ["transformer.yaml"], "patches": [patch]},
            "app/plugins/transformer.yaml": transformer,
            "other.yaml": stuck("other"),
        }
    )


def put_shim_on_path(name, monkeypatch, first_line=""):
    write({f"../shims/{name}": f'#!/bin/sh\n{first_line}\nexec {shutil.which(name)} "$@"\n'})
    Path("../shims", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('../shims').resolve()}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("is_shim", [False, True])
def test_an_address_that_a_patch_makes_is_not_fetched(site, monkeypatch, is_shim):
    write_patched_transformer(f"{site.url}/patch.yaml")
    output_of("kustomize", "build", "app")
    assert site.requests, "kustomize by itself fetches the address"
    site.requests.clear()
    if is_shim:
        put_shim_on_path("kustomize", monkeypatch)
    assert [entry.cause for entry in loaded().unread] == [
        "the release uses a remote base or file that taintwise cannot download"
    ]
    assert site.requests == []


def test_without_a_sandbox_a_patched_transformer_is_not_built(site, monkeypatch):
    monkeypatch.setattr(installation, "_SANDBOXES", (None,))
    write_patched_transformer(f"{site.url}/patch.yaml")
    assert "cannot run in a sandbox" in loaded().unread[0].detail
    assert site.requests == []


def test_a_schema_is_not_fetched(site):
    chart()
    write({"charts/web/values.schema.json": f'{{"$ref": "{site.url}/schema.json"}}'})
    assert (list(placements()), site.requests) == (["default/web"], [])


@pytest.mark.skipif(sys.platform != "linux", reason="the messages are Linux's")
def test_the_sandbox_holds_even_if_helm_is_told_to_reach_out(site, tmp_path):
    chart()
    (tmp_path / "outside.yaml").write_text("a: b")
    helm = InstalledProgram.find("helm")

    def render(*options):
        return helm.run(["template", "charts/web", *options], Path.cwd(), input_bytes=0)

    assert render().exit_code == 0
    assert b"permission denied" in render(f"--values={tmp_path / 'outside.yaml'}").stderr
    assert b"permission denied" in render(f"--values=/proc/{os.getpid()}/environ").stderr
    assert b"operation not permitted" in render(f"--values={site.url}/patch.yaml").stderr
    assert site.requests == []


def test_the_sandbox_does_not_restrict_taintwise_itself(site, tmp_path):
    limits = ProcessLimits(seconds=10, memory_bytes=2**30, output_bytes=2**20)
    run_program([shutil.which("helm"), "version"], Path.cwd(), {}, limits, Sandbox(hides_files=True))
    (tmp_path / "written").write_text("yes")
    write_patched_transformer(f"{site.url}/patch.yaml")
    assert "kind: Deployment" in output_of("kustomize", "build", "app")


def test_the_secrets_of_the_job_are_not_in_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_TOKEN", "hunter2")
    monkeypatch.setenv("MISE_GITHUB_TOKEN", "hunter2")
    put_shim_on_path("helm", monkeypatch, f"env >> {tmp_path / 'seen'}")
    chart()
    assert list(placements()) == ["default/web"]
    assert "hunter2" not in (tmp_path / "seen").read_text()


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ('{{ $s := "ab" }}{{ range until 40 }}{{ $s = print $s $s }}{{ end }}', "needed more than 768 MiB of memory"),
        ('{{ repeat 9000000000000 "a" }}', "needed more than 768 MiB of memory"),
    ],
)
def test_a_chart_that_takes_too_much_memory_is_stopped(template, cause):
    chart()
    write({"charts/web/templates/bomb.yaml": template})
    assert first_error() == f"charts/web/Chart.yaml:1: helm was stopped, because it {cause}"


@pytest.mark.parametrize(
    ("limit", "value", "template", "cause"),
    [
        ("MAX_RENDER_SECONDS", 2, ENDLESS, "did not finish in 2 seconds"),
        ("MAX_PROGRAM_OUTPUT_BYTES", 2**20, 'a: {{ repeat 2000000 "a" }}', "printed more than 1 MiB"),
    ],
)
def test_time_and_output_are_limited(monkeypatch, limit, value, template, cause):
    monkeypatch.setattr(installation, limit, value)
    chart()
    write({"charts/web/templates/bomb.yaml": template})
    assert first_error().endswith(cause)


def test_an_alias_bomb_under_a_kustomization_is_refused():
    levels = "".join(f"  l{level + 1}: &l{level + 1} [{', '.join([f'*l{level}'] * 9)}]\n" for level in range(9))
    bomb = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  l0: &l0 a\n{levels}"
    write({"app/kustomization.yaml": {"resources": ["bomb.yaml"]}, "app/bomb.yaml": bomb})
    assert "the YAML aliases expand to more than" in first_error()


def processes_working_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):  # the process may have just ended
            if link.readlink().is_relative_to(folder) and b"template" in (link.parent / "cmdline").read_bytes():
                found.append(int(link.parent.name))
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@pytest.mark.skipif(sys.platform != "linux", reason="finds helm through /proc")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT", "SIGKILL"])
def test_helm_ends_with_taintwise_and_the_values_are_removed(tmp_path, name):
    for folder in ("charts/a", "charts/b"):  # two charts are rendered in worker threads
        chart(folder)
        write({f"{folder}/templates/slow.yaml": ENDLESS})
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}

    def with_default_signals():  # a test run in the background ignores SIGINT and SIGHUP
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen([*TAINTWISE, "check", "."], env=environment, preexec_fn=with_default_signals) as check:
        try:
            helm = os.pidfd_open(eventually(lambda: processes_working_in(temporary))[0])
            check.send_signal(getattr(signal, name))
            check.wait(10)
        finally:
            check.kill()
    has_ended = select.select([helm], [], [], 10)[0]
    os.close(helm)
    assert has_ended
    eventually(lambda: not list(temporary.glob("*/chart")) and not processes_working_in(temporary))


@pytest.mark.parametrize("link", ["charts/web/token.txt", "charts/web/values.yaml", "charts/web/templates/a.yaml"])
@pytest.mark.parametrize("is_installed", [False, True])
def test_a_chart_cannot_read_the_git_folder(link, is_installed):
    chart()
    write({".git/config": "token: hunter2", "other.yaml": helm_release() if is_installed else stuck()})
    write({"charts/web/templates/print.yaml": '{{ fail (print (.Files.Get "token.txt") .Values) }}'})
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(Path(".git/config").resolve())
    reasons = str(causes())
    assert "outside the repository" in reasons
    assert "hunter2" not in reasons


@pytest.mark.parametrize("reference", ["../.git/config", "link"])
def test_a_generator_cannot_read_the_git_folder(reference):
    write({".git/config": "hunter2", "other.yaml": stuck()})
    write({"app/kustomization.yaml": {"configMapGenerator": [{"name": "a", "envs": [reference]}]}})
    Path("app/link").symlink_to("../.git/config")
    assert [entry.cause for entry in loaded().unread] == ["the release reads a file outside the repository"]


def test_outside_git_a_chart_cannot_read_the_files_beside_the_checked_folder():
    chart()
    write({"charts/token.txt": "hunter2"})
    Path("charts/web/token.txt").symlink_to("../token.txt")
    assert "outside the repository" in str(taintwise.load("charts/web").errors[0])


def test_a_source_comment_that_a_template_prints_opens_no_file():
    chart(parts=())
    write({"../outside.yaml": dump(stuck("web"))})
    write({"charts/web/templates/a.yaml": f"# Source: web/../../../outside.yaml\n{dump(stuck('web'))}"})
    [workload] = loaded().clusters[0].workloads
    assert "outside" not in workload.origin.locate(("spec",)).file
