"""What `export admission` writes, refuses and warns of, with no cluster."""

import json
from fnmatch import fnmatchcase

import pytest
import re2
import yaml
from hypothesis import given
from hypothesis import strategies as st

from support.cli import taintwise
from taintwise.model.errors import InputError
from taintwise.policy.cel.manifests import MUTATING, VALIDATING, api_version
from taintwise.policy.cel.syntax import matches_glob

HEAD = "apiVersion: taintwise.dev/v1alpha1\nkind: Policy\n"
RESTRICT = "restrict:\n- {taint: {key: nvidia.com/gpu}, action: deny}\n"
INJECT = "inject:\n- tolerations: [{key: a, operator: Exists}]\n  match:\n"


@pytest.fixture
def export(tmp_path):
    def run(text, *arguments):
        (tmp_path / "taintwise.yaml").write_text(HEAD + text)
        return taintwise("export", "admission", *arguments, cwd=tmp_path)

    return run


def test_all_that_cel_cannot_say_is_refused_at_its_line(export):
    done = export(f"cluster: {{platform: aks}}\n{RESTRICT}{INJECT}    labels: a=b\n    role: agent\n")
    assert (done.code, done.out) == (2, "")
    assert [line.partition(": an admission policy cannot")[0] for line in done.err.splitlines()] == [
        "taintwise.yaml:9: inject[0].match.labels",
        "taintwise.yaml:10: inject[0].match.role",
        "taintwise.yaml:3: cluster.platform",
    ]


def test_one_section_can_be_exported_for_a_release_that_lacks_the_other(export):
    text, old = f"{RESTRICT}{INJECT}    name: dns\n", "--kubernetes-version=v1.31.2-eks-1"
    refused, done = export(text, old), export(text, old, "--only=restrict")
    assert (refused.code, refused.out) == (2, "")
    assert "MutatingAdmissionPolicy needs Kubernetes 1.33" in refused.err
    assert {each["kind"] for each in yaml.safe_load_all(done.out)} == {VALIDATING, f"{VALIDATING}Binding"}
    assert "nvidia.com/gpu to pods, and the exported policy would deny those pods. Set cluster.platform" in done.err


def test_a_policy_with_neither_section_is_an_error(export):
    done = export("")
    assert (done.code, done.out) == (2, "")
    assert "nothing to export" in done.err


def test_each_release_gets_the_version_that_it_serves():
    versions = [api_version(MUTATING, (1, minor)).partition("/")[2] for minor in range(33, 38)]
    assert versions == ["v1alpha1", "v1beta1", "v1beta1", "v1", "v1"]
    with pytest.raises(InputError, match=r"1\.29"):
        api_version(VALIDATING, (1, 28))


@given(st.text('ab-.*?[]!^\\"$(', max_size=6), st.lists(st.text("ab-.]![", max_size=3), max_size=20))
def test_a_pattern_selects_what_it_does_in_the_webhook(pattern, names):
    expression = matches_glob("name", f"{pattern}?")
    regex = json.loads(expression.removeprefix("name.matches(").removesuffix(")"))
    assert [bool(re2.search(regex, name)) for name in names] == [fnmatchcase(name, f"{pattern}?") for name in names]
