"""YAML that was stored as JSON gives the same objects, lines and mistakes as the YAML text."""

import pytest

from taintwise.formats.documents import dig
from taintwise.formats.parsed_yaml import documents_as_json, documents_from_json
from taintwise.formats.yaml_documents import yaml_documents

PLAIN = """\
# a comment
---
apiVersion: v1
kind: Pod
spec:
  text: "caf\\u00e9 \\0 \\U0001F600"
  numbers: [1, -0.5, 1e30, 18446744073709551615, 1e20, "1"]
  shared: &shared {a: null, 1: true}
  again: *shared
---
---
apiVersion: v1
kind: PodList
items:
- spec: {text: first}
- spec:
    text: second
---
just text
"""
ODD = """\
kind: Pod
spec:
  tolerations: [{key: old}]
  tolerations:
  - {key: spot, value: yes, tolerationSeconds: 010}
"""


def parsed_and_restored(text):
    parsed = list(yaml_documents(text, "a.yaml"))
    return parsed, documents_from_json(documents_as_json(parsed), text, "a.yaml")


def facts(document):
    origin = document.origin
    lines = [origin.locate(path) for path in [(), ("spec", "text"), ("spec", "tolerations", 0), ("absent",)]]
    # repr tells 1 from 1.0 and from True.
    return document.api_version, document.kind, repr(document.data), origin.line, origin.document, origin.path, lines


@pytest.mark.parametrize("text", [PLAIN, ODD, ""])
def test_the_objects_and_their_lines_are_the_same(text):
    parsed, restored = parsed_and_restored(text)
    assert list(map(facts, restored)) == list(map(facts, parsed))


def test_repeated_keys_and_spellings_are_kept():
    [parsed], [restored] = parsed_and_restored(ODD)
    assert [repeat.path for repeat in restored.repeated_keys] == [("spec", "tolerations")]
    assert restored.repeated_keys == parsed.repeated_keys
    assert dig(restored.data, "spec", "tolerations", 0).spellings == {"value": "yes", "tolerationSeconds": "010"}
