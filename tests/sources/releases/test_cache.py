"""The cache shows no secret, is closed to other users, and never passes a damaged entry on as the truth."""

import os
from pathlib import Path

import pytest

import taintwise
from sources.releases.samples import (
    DEPLOYMENT,
    application,
    chart,
    helm_release,
    loaded,
    output_of,
    placements,
    remote_release,
    tainted_node,
    tolerating,
)
from sources.releases.servers import commit, serving
from support.sources import stuck, write
from taintwise.processes.running import ProcessResult
from taintwise.sources.rendering.installation import InstalledProgram

pytestmark = pytest.mark.usefixtures("cache")
SECRETS_EVERYWHERE = """\
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: SECRET}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: SECRET}}
- {apiVersion: example.com/v1, kind: Database, metadata: {name: a}, spec: {password: SECRET}}
- apiVersion: v1
  kind: Pod
  metadata: {name: a, annotations: {a: SECRET}}
  spec: {containers: [{name: a, image: a, args: [SECRET], env: [{name: A, value: SECRET}]}]}
""".replace("SECRET", "{{ .Values.password }}")


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path / "site") as server:
        chart("../source/web", version="1.2.0", defaults=tolerating("pulled"))
        output_of("helm", "package", "../source/web", "-d", server.folder)
        output_of("helm", "repo", "index", server.folder)
        yield server


def notes(kind):
    return [note.message for note in loaded().clusters[0].assumptions if note.kind == kind]


def test_no_value_can_be_read_from_the_cache_and_a_warm_run_gives_the_same(cache, monkeypatch):
    chart()
    write({"charts/web/templates/all.yaml": SECRETS_EVERYWHERE, "a.yaml": helm_release(values={"password": "hunter2"})})
    cold = placements()
    assert list(cache.glob("renderings/*.enc"))
    for path in [cache, *cache.rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path
        assert path.is_dir() or b"hunter2" not in path.read_bytes()
    run = InstalledProgram.run

    def only_the_version(self, arguments, *others, **options):
        assert arguments[0] == "version"
        return run(self, arguments, *others, **options)

    monkeypatch.setattr(InstalledProgram, "run", only_the_version)
    assert placements() == cold


@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[:-20], lambda old: old[:40] + b"xx" + old[42:]])
def test_a_damaged_rendering_is_rendered_again(cache, damage):
    chart()
    loaded()
    entries = list(cache.glob("renderings/*.enc"))
    assert entries
    for entry in entries:
        entry.write_bytes(damage(entry.read_bytes()))
    assert list(placements()) == ["default/web"]


@pytest.fixture
def helm_runs(monkeypatch):
    """The arguments of each `helm template` that really ran."""
    runs, run = [], InstalledProgram.run

    def recording(self, arguments, *others, **options):
        if arguments[0] == "template":
            runs.append(arguments)
        return run(self, arguments, *others, **options)

    monkeypatch.setattr(InstalledProgram, "run", recording)
    return runs


def test_an_error_in_a_template_is_cached_in_secret_until_the_values_change(cache, helm_runs):
    chart(defaults={"password": "hunter2"})
    write({"charts/web/templates/check.yaml": "{{ if .Values.password }}{{ fail .Values.password }}{{ end }}"})
    write({"node.yaml": tainted_node()})
    [cold] = loaded().unread
    assert "hunter2" in cold.detail
    assert list(loaded().unread) == [cold]
    assert len(helm_runs) == 1
    assert not any(b"hunter2" in entry.read_bytes() for entry in cache.glob("renderings/*"))
    chart()
    assert list(placements()) == ["default/web"]


@pytest.mark.parametrize("template", ["{{ .Values.absent.name }}", "{{ required `set it` .Values.absent }}"])
def test_a_chart_that_lacks_a_value_runs_helm_only_once(helm_runs, template):
    chart()
    write({"charts/web/templates/check.yaml": template, "node.yaml": tainted_node()})
    [cold] = loaded().unread
    assert list(loaded().unread) == [cold]
    assert len(helm_runs) == 1


def test_an_error_that_the_machine_caused_is_not_cached(monkeypatch):
    chart()
    write({"node.yaml": tainted_node()})
    run = InstalledProgram.run

    def with_a_full_disk(self, arguments, *others, **options):
        if arguments[0] == "template":
            return ProcessResult(1, b"", b"Error: write /dev/stdout: no space left on device")
        return run(self, arguments, *others, **options)

    with monkeypatch.context() as patch:
        patch.setattr(InstalledProgram, "run", with_a_full_disk)
        assert "no space left" in loaded().unread[0].detail
    assert list(placements()) == ["default/web"]


def test_an_edit_that_keeps_the_size_and_the_time_of_a_file_is_seen():
    chart()
    write({"shop.yaml": application(path="charts/web", helm={"valueFiles": ["values-prod.yaml"]})})
    values = Path("charts/web/values-prod.yaml")
    for key in ("gpu", "arm", "gpu"):
        write({str(values): tolerating(key)})
        os.utime(values, (1, 1))
        assert placements()["store/shop"][0] == [key]


def test_an_edit_to_one_values_file_renders_only_its_release_again(helm_runs):
    chart()
    for name in ("prod", "staging"):
        write({f"charts/web/values-{name}.yaml": tolerating(name)})
        write({f"{name}.yaml": application(name, path="charts/web", helm={"valueFiles": [f"values-{name}.yaml"]})})
    loaded()
    helm_runs.clear()
    write({"charts/web/values-prod.yaml": tolerating("gpu")})
    assert placements() == {"store/prod": (["gpu"], {}), "store/staging": (["staging"], {})}
    assert [arguments[-2] for arguments in helm_runs] == ["prod"]


@pytest.mark.parametrize("place", ["template", "defaults", "release", "parameter", "archive"])
def test_a_chart_can_read_a_values_file_as_a_plain_file(place):
    read_file = '{{ .Files.Get "values-extra.yaml" }}'
    expressions = {"template": read_file, "archive": '{{ include "read" . }}'}
    expression = expressions.get(place, '{{ tpl (.Values.text | default "[]") . }}')
    template = DEPLOYMENT.replace("{{ toJson .Values.KEYtolerations }}", expression)
    chart(defaults={"text": read_file} if place == "defaults" else {})
    write({"charts/web/templates/app.yaml": template.replace("SUFFIX", "").replace("KEY", "")})
    if place == "archive":
        chart("../library", parts=(), type="library")
        write({"../library/templates/_read.tpl": '{{ define "read" }}' + read_file + "{{ end }}"})
        output_of("helm", "package", "../library", "-d", "charts/web/charts")
    options = {
        "release": {"valuesObject": {"text": read_file}},
        "parameter": {"parameters": [{"name": "text", "value": f" {read_file} "}]},
    }
    write({"shop.yaml": application(path="charts/web", helm=options.get(place, {}))})
    for key in ("gpu", "arm"):
        write({"charts/web/values-extra.yaml": f"[{{key: {key}, operator: Exists}}]"})
        assert placements()["store/shop"][0] == [key]


def test_another_version_of_taintwise_does_not_use_the_entries(helm_runs, monkeypatch):
    chart()
    loaded()
    first_runs = len(helm_runs)
    monkeypatch.setattr("taintwise.sources.rendering.programs.__version__", "99.0.0")
    loaded()
    assert len(helm_runs) == 2 * first_runs > 0


def test_a_warm_run_reports_the_same_mistakes_at_the_same_lines():
    chart()
    tolerations = "tolerations: [{key: a}]\n      tolerations:\n      - key: spot\n        value: yes"
    template = DEPLOYMENT.replace("tolerations: {{ toJson .Values.KEYtolerations }}", tolerations)
    write({"charts/web/templates/app.yaml": template.replace("SUFFIX", "\n  namespace: shop").replace("KEY", "")})
    cold = taintwise.check(loaded()).to_dict()
    assert {"duplicate-key", "invalid-toleration"} <= {finding["rule"] for finding in cold["findings"]}
    assert taintwise.check(loaded()).to_dict() == cold


def test_a_plain_rendering_of_an_earlier_version_is_removed(cache):
    write({str(old := cache / "renderings" / ("a" * 64)): "password: hunter2"})
    chart()
    loaded()
    assert not old.exists()
    assert old.parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damaged", ["trees/*/web/templates/app.yaml", "index/*.sum", "index/" + "?" * 64])
def test_a_damaged_download_is_listed_and_is_pulled_again(site, cache, damaged):
    write({"shop.yaml": remote_release(site.url, version="1.2.0")})
    taintwise.pull()
    [file] = cache.glob(damaged)
    file.write_bytes(b"")
    assert [entry.cause for entry in loaded().unread] == ["the chart is not in the cache"]
    assert [download.status for download in taintwise.pull().downloads] == ["pulled"]
    assert placements()["store/shop"][0] == ["pulled"]


@pytest.mark.parametrize("is_dependency", [False, True])
def test_a_report_names_the_version_of_a_range_and_a_failed_pull(site, is_dependency):
    if is_dependency:
        chart("top", parts=(), dependencies=[{"name": "web", "version": "1.x", "repository": site.url}])
    else:
        write({"shop.yaml": remote_release(site.url, version="1.x")})
    resolved = f"The chart web 1.x from {site.url} resolved to version 1.2.0."
    failed = " The last `taintwise pull` of this chart failed, so a newer version may exist."
    taintwise.pull()
    assert notes("chart-version") == [resolved]
    (site.folder / "index.yaml").rename(site.folder / "gone")
    taintwise.pull()
    assert notes("chart-version") == [resolved + failed]
    (site.folder / "gone").rename(site.folder / "index.yaml")
    taintwise.pull()
    assert notes("chart-version") == [resolved]


def test_a_report_names_a_branch_whose_last_pull_failed(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    write({"../other/app/web.yaml": stuck()})
    commit(tmp_path / "other")
    write({"a.yaml": application(repoURL=f"file://{tmp_path}/other", path="app")})
    taintwise.pull()
    assert notes("failed-pull") == []
    (tmp_path / "other").rename(tmp_path / "gone")
    taintwise.pull()
    assert len(notes("failed-pull")) == 1
