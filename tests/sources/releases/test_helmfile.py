import os
from pathlib import Path

import pytest

from controlplane import tool
from sources.releases.samples import HERE, as_judged, causes, chart, output_of, placements, tolerating
from support.sources import assumed, checked, pointed_at, write


@pytest.fixture(autouse=True)
def _helmfile(monkeypatch, tmp_path, _in_an_empty_repository):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(tool('helmfile')).parent}")
    monkeypatch.setenv("HELMFILE_CACHE_HOME", str(tmp_path / "helmfile"))
    monkeypatch.setenv("HELMFILE_UPGRADE_NOTICE_DISABLED", "true")


def helmfiles_own(file):
    """helm leaves an object's namespace to kubectl."""
    theirs = as_judged(output_of("helmfile", "-f", file, "template", "--skip-deps"))
    return {name.partition("/")[2]: each for name, each in theirs.items()}


def ours(**options):
    return {name.partition("/")[2]: each for name, each in placements(**options).items()}


def test_a_plain_helmfile_renders_as_helmfile_renders_it():
    chart()
    write(
        {
            "clusters/base.yaml": {
                "environments": {"default": {"values": [{"extra": {"enabled": False}, "shop": {"enabled": True}}]}}
            },
            "clusters/prod.yaml": """\
                bases: [base.yaml]
                ---
                templates:
                  usual:
                    chart: ../charts/web
                    missingFileHandler: Warn
                    values: ["../values/{{ .Release.Name }}.yaml", ../values/absent.yaml]
                releases:
                - name: shop
                  namespace: store
                  condition: shop.enabled
                  inherit: [{template: usual}]
                  set: [{name: "tolerations[1].key", value: second}, {name: nodeSelector.a, value: "x,y"}]
                  setString: [{name: nodeSelector.b, value: 1}]
                - name: own
                  inherit: [{template: usual}]
                  values: [../values/shop.yaml, {nodeSelector: {a: inline}}]
                - {name: extra, chart: ../charts/web, condition: extra.enabled}
                - {name: retired, chart: ../charts/web, installed: false}
                """,
            "values/shop.yaml": {**tolerating("first"), "nodeSelector": {"a": "file", "c": "file"}},
        }
    )
    assert ours() == helmfiles_own("clusters/prod.yaml")
    assert placements()["store/shop"] == (["first", "second"], {"a": "x,y", "b": "1", "c": "file"})


def test_a_finding_leads_to_the_values_file_or_the_setting():
    chart()
    sets = [{"name": "tolerations[0].effect", "value": "Never"}]
    releases = [{"name": "a", "values": ["a.yaml"]}, {"name": "b", "values": [tolerating("b")], "set": sets}]
    write(
        {
            "a.yaml": f"tolerations:\n{HERE}\n",
            "helmfile.yaml": {"releases": [{"chart": "charts/web", **it} for it in releases]},
        }
    )
    assert [(each.release, *pointed_at(each)) for each in checked(".").findings] == [
        ("Release/default/b", "helmfile.yaml", "- name: tolerations[0].effect"),
        ("Release/default/a", "a.yaml", HERE),
    ]


def test_secrets_and_references_to_them_are_not_opened():
    chart()
    values = [{"nodeSelector": {"a": "b"}, "password": "ref+file://../outside"}]
    write(
        {
            "helmfile.yaml": {
                "releases": [{"name": "a", "chart": "./charts/web", "secrets": ["s.yaml"], "values": values}]
            }
        }
    )
    assert "without the secrets in s.yaml" in assumed(checked("helmfile.yaml"), "unknown-value")


def test_a_template_is_run_only_on_request():
    chart()
    write(
        {
            "helmfile.yaml.gotmpl": """\
                environments:
                  default:
                    values: [{pool: gpu}]
                ---
                {{ $_ := exec "touch" (list "ran") }}
                releases:
                {{ range list "one" "two" }}
                - name: {{ . }}
                  chart: ./charts/web
                  values: [values.yaml.gotmpl]
                {{ end }}
                """,
            "values.yaml.gotmpl": "nodeSelector: {pool: {{ .Values.pool }}, app: {{ .Release.Name }} }",
        }
    )
    assert "helmfile template" in causes()["Helmfile/helmfile.yaml.gotmpl"]
    assert not Path("ran").exists()
    rendered = ours(run_helmfile=True)
    assert Path("ran").exists()
    assert rendered == helmfiles_own("helmfile.yaml.gotmpl")
    assert rendered["two"] == ([], {"pool": "gpu", "app": "two"})


def test_each_release_is_unread_for_its_own_cause():
    chart()
    repositories = [
        {"name": "web", "url": "https://charts.invalid"},
        {"name": "oci", "url": "r.invalid/a", "oci": True},
    ]
    releases = {
        "http": {"chart": "web/shop", "version": "1.0.0"},
        "oci": {"chart": "oci/shop"},
        "git": {"chart": "git::https://git.invalid/a.git@deploy/shop?ref=v1"},
        "template": {"chart": "./charts/web", "values": ["a.yaml.gotmpl"]},
        "program": {"chart": "./charts/web", "postRenderer": "./run"},
        "fine": {"chart": "./charts/web"},
    }
    state = {"repositories": repositories, "releases": [{"name": name, **it} for name, it in releases.items()]}
    write({"helmfile.yaml": state, "a.yaml.gotmpl": "a: {{ .Values.a }}"})
    assert {name.rpartition("/")[2]: cause.partition(": ")[2] for name, cause in causes().items()} == {
        "http": "shop 1.0.0 from https://charts.invalid",
        "oci": "shop from oci://r.invalid/a",
        "git": "https://git.invalid/a.git at v1",
        "template": "a.yaml.gotmpl",
        "program": "the release has postRenderer",
    }


def test_an_empty_document_in_a_helmfile_is_no_crash():
    chart()
    write({"helmfile.yaml": "[]\n---\nreleases: [{name: shop, chart: charts/web}]\n"})
    assert list(placements(run_helmfile=True)) == ["default/shop"]


def release(name, **fields):
    return {"name": name, "chart": "./charts/web", **fields}


def selecting(**labels):
    return {"nodeSelector": labels}


TEMPLATES = {
    "first": {"values": [selecting(a="first", b="first")], "set": [{"name": "nodeSelector.d", "value": "first"}]},
    "second": {"values": [selecting(b="second", c="second")], "chart": "./charts/other"},
}
PART = {
    "values": [{"old": {"enabled": True}}],
    "releases": [
        release("web", chart="../charts/web", labels={"tier": "front"}),
        release("old", chart="../charts/web", condition="old.enabled"),
        release("db", chart="../charts/web"),
    ],
}
HELMFILES = {
    "templates add to lists, and the release's other fields win": {
        "templates": TEMPLATES,
        "releases": [
            release("all", inherit=[{"template": name} for name in TEMPLATES], values=[selecting(c="own")]),
            release("some", inherit=[{"template": "first", "except": ["values"]}]),
            {"name": "inherited", "inherit": [{"template": "second"}]},
        ],
    },
    "a parent's values": {"helmfiles": [{"path": "parts/apps.yaml", "values": [{"old": {"enabled": False}}]}]},
    "a parent's selectors": {"helmfiles": [{"path": "parts/apps.yaml", "selectors": ["tier=front", "name=db,a!=b"]}]},
    "a pattern with one match": {"releases": [release("web", values=["env/*.yaml"], missingFileHandler="Warn")]},
    "the last releases win": [{"releases": [release("first")]}, {"releases": [release("last")]}, {"repositories": []}],
    "environments add up": [
        {"environments": {"default": {"values": [{"a": {"enabled": True}}]}}},
        {"environments": {"default": {"values": [{"b": {"enabled": False}}]}}},
        {"releases": [release("a", condition="a.enabled"), release("b", condition="b.enabled")]},
    ],
    "default arguments": {
        "helmDefaults": {"args": ["--set", "nodeSelector.a=default"]},
        "releases": [release("web", set=[{"name": "nodeSelector.a", "value": "own"}])],
    },
}


@pytest.mark.parametrize("helmfile", HELMFILES.values(), ids=HELMFILES)
def test_releases_are_put_together_as_helmfile_does(helmfile):
    chart()
    write({"helmfile.yaml": helmfile, "env/prod.yaml": selecting(a="prod")})
    if "helmfiles" in helmfile:
        write({"parts/apps.yaml": PART})
    if "templates" in helmfile:
        chart("charts/other", defaults=selecting(chart="other"))
    assert ours() == helmfiles_own("helmfile.yaml")


def test_release_fields_are_filled_in_the_name_of_a_values_file_but_not_in_inline_values():
    chart()
    values = ["{{ .Release.Name }}.yaml", selecting(inline="{{ .Release.Name }}")]
    write({"helmfile.yaml": {"releases": [release("web", values=values)]}, "web.yaml": selecting(file="read")})
    rendered = output_of("helmfile", "-f", "helmfile.yaml", "template", "--skip-deps")
    assert '{"file":"read","inline":"{{ .Release.Name }}"}' in rendered
    assert ours() == helmfiles_own("helmfile.yaml")
