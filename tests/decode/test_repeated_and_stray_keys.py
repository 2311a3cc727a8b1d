"""Keys that JSON repeats, and keys that a Helm template prints by mistake."""

from pathlib import Path

import pytest

from controlplane import manifests as m
from support.sources import checked, write

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


@pytest.mark.parametrize(
    ("members", "lines"),
    [
        ('"tolerations": [{"key": "a", "operator": "Exists"}],\n"tolerations": []', [3]),
        ('"tolerations": [{"key": "a", "operator": "Exists",\n\n"key": "b"}]', [4]),
        ('"tolerations": [{"key": "a", "key": "a", "operator": "Exists"}]', []),
        ('"tolerations": [], "hostname": "a", "hostname": "b"', []),
    ],
)
def test_a_repeated_key_in_json_is_reported_at_the_second_key(members, lines):
    pod = '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [{"name": "a"}],\n'
    Path("web.json").write_text(pod + members + "}}")
    assert [finding.location.line for finding in checked(".").findings if finding.rule == "duplicate-key"] == lines


def test_helms_whole_context_in_a_field_is_reported_once():
    values = {"tolerations": [], "redis": {"tolerations": []}}
    write({"web.yaml": m.deployment("web", affinity={"Values": values, "Release": {}, "Chart": {}})})
    [finding] = checked(".").findings
    assert finding.message.count("spec.template.spec.affinity holds Helm's whole template context") == 1
    assert finding.hint == "In the template, write `toYaml .` and not `toYaml $`."
