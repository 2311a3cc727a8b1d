"""Large YAML is cut into objects, most of which go through JSON. It must read as the same text does whole."""

import json
import random
from pathlib import Path
from textwrap import indent

import pytest
import yaml

from controlplane import manifests as m
from support.cli import taintwise
from support.sources import stuck
from support.yaml_samples import STRUCTURES, TAGGED, WORDS
from taintwise.formats.yaml_documents import yaml_documents
from taintwise.formats.yaml_dumps import dump_documents
from taintwise.formats.yaml_reader import read_yaml
from taintwise.formats.yaml_to_json import to_json
from taintwise.model.errors import InputError
from taintwise.model.origins import OriginKind


def printed(*objects):
    return yaml.dump(json.loads(json.dumps(objects)), Dumper=yaml.CSafeDumper)


ITEMS = printed(stuck("a"), m.node("n"), stuck("b"))
DUMP = f"apiVersion: v1\nitems:\n{ITEMS}kind: List\nmetadata:\n  resourceVersion: ''\n"
POD = yaml.safe_dump(m.pod("p"))
LAYOUTS = {
    "kubectl": DUMP,
    "indented items": f"kind: List\napiVersion: v1\nitems:\n{indent(ITEMS, '  ')}",
    "CRLF": DUMP.replace("\n", "\r\n"),
    "no last line break": f"kind: List\napiVersion: v1\nitems:\n{ITEMS.rstrip()}",
    "warnings above": f"Warning: v1 Endpoints is deprecated\n{DUMP}",
    "two lists": f"{DUMP}---\n{DUMP}",
    "empty documents": f"# about\n---\n---\n# nothing\n--- # this\n\n{POD}---\n---\n{POD}---\n",
    "comments between items": DUMP.replace("\n- apiVersion: v1", "\n\n# next\n- apiVersion: v1"),
    "a bare dash": DUMP.replace("- apiVersion: v1\n", "-\n  apiVersion: v1\n"),
    "a typed list": "apiVersion: v1\nitems:\n- metadata: {name: a}\n- metadata:\n    name: b\nkind: PodList\n",
    "a list in a list": f"apiVersion: v1\nitems:\n- {indent(DUMP, '  ')[2:]}- 3\n- null\nkind: List\n",
    "items of another kind": "apiVersion: example.com/v1\nitems:\n- kind: Pod\n  apiVersion: v1\nkind: Shelf\n",
    "content beside the separator": f"--- {{apiVersion: v1, kind: Pod}}\n--- text\n---\n{POD}...\n---\n{POD}",
    "odd scalars in one item": DUMP.replace("name: b\n", "name: b\n    labels: {a: yes, b: 010}\n"),
}


def seen(documents):
    paths = [(), ("metadata", "name"), ("spec", "template", "spec", "tolerations", 0)]
    return [
        (it.api_version, it.kind, it.data, it.origin.document, it.origin.path, [*map(it.origin.locate, paths)])
        for it in documents
    ]


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_its_parts_are_the_objects_of_the_whole_at_the_same_lines(text):
    assert seen(dump_documents(text.encode(), "f", OriginKind.FILE)) == seen(yaml_documents(text, "f"))


def test_what_kubectl_prints_is_converted():
    applied = json.dumps({"metadata": {"name": "a<b"}, "spec": {"replicas": 3, "args": ["-x", "*"]}}) + "\n"
    pod = m.pod("p", annotations={"applied": applied, "long": "word " * 40 + "é"}, status=m.running(), cpu=1)
    pod["metadata"]["uid"] = "01234567-89ab-4def-8123-456789abcdef"
    pod["metadata"]["managedFields"] = [{"fieldsV1": {"f:containers": {'k:{"name":"app"}': {".": {}}}}}]
    pod["status"] |= {"message": "no nodes available to schedule pods", "podIP": "10.0.0.1"}
    assert json.loads(to_json(printed(pod).encode(), is_item=True)) == pod


@pytest.mark.parametrize("text", [b"a:\n- > #: >-\n  text\n", b'{"a":\n\ntext\n\n}\n'])
def test_what_rapidyaml_misreads_is_left_to_the_exact_reader(text):
    assert to_json(text, is_item=False) is None


PIECES = [*"0011789abefxoEn_.-+:,#'\"\\ {}[]|>=~/yé%@<\n", ": ", "- ", " #", "\n  ", "\n- ", "\n\n", "\r\n", "|\n  "]
PIECES += [">-\n  ", "|2\n   ", "true", "null", "inf", "nan", "\\u00e9", "\\x41", "\\\n", "k: ", '{"a":', '["a",']


@pytest.mark.parametrize("count", [5000, pytest.param(1_000_000, marks=pytest.mark.conformance)])
def test_whatever_is_converted_means_the_same(count):
    chance, converted, invalid = random.Random(1), 0, 0

    def scribble():
        return "".join(chance.choices(PIECES, k=chance.randint(0, 6)))

    def texts():
        yield from (f"a: {each}\n" for each in (*WORDS.split(), *TAGGED, *STRUCTURES))
        for _ in range(count):
            yield chance.choice(["a: ", 'a: "', "a:\n- ", "a: |\n  ", ""]) + scribble() + chance.choice(["\n", '"\n'])
            text = yaml.dump({scribble(): [scribble(), scribble() + " word" * 20]}, Dumper=yaml.CSafeDumper)
            at = chance.randrange(len(text))
            yield text[:at] + chance.choice(PIECES) + text[at:]

    for text in texts():
        if found := to_json(text.encode(), is_item=False):
            try:
                values = [json.dumps(value) for value, _ in read_yaml(text, "f")]
            except InputError:
                invalid += 1
            else:
                converted += 1
                assert [json.dumps(json.loads(found))] == values, text
    assert converted > count / 2
    assert invalid < converted / 500


def large(last=""):
    filler = printed(m.manifest("v1", "ConfigMap", "filler", data={"text": "x" * 1000}))
    return f"apiVersion: v1\nitems:\n{printed(stuck('first'))}{filler * 1200}{last}kind: List\n"


def line_of(text, part):
    return text.count("\n", 0, text.rindex(part)) + 1


@pytest.mark.parametrize("shares_anchor", [False, True])
def test_each_object_is_found_once_at_its_line(shares_anchor):
    text = large(printed(stuck("last")))
    if shares_anchor:
        text = text.replace("namespace: default", "namespace: *home").replace("*home", "&home default", 1)
    Path("dump.yaml").write_text(text)
    findings = taintwise("check", "dump.yaml", "-o", "json").json["findings"]
    assert [each["object"] for each in findings] == ["Deployment/default/first", "Deployment/default/last"]
    assert findings[1]["line"] == line_of(text, "tolerations:") + 1


def test_a_late_error_is_told_once_at_its_line():
    Path("dump.yaml").write_text(text := large("- kind: Pod\n  spec: a: b\n"))
    done = taintwise("check", "dump.yaml")
    [message] = done.err.splitlines()
    assert message.startswith(f"dump.yaml:{line_of(text, 'a: b')}: not YAML")


@pytest.mark.parametrize("text", [large(), DUMP], ids=["large", "small"])
def test_a_dump_that_was_cut_short_is_refused(text):
    Path("dump.yaml").write_text(f"{POD}---\n{text[: text.rindex('  metadata:')]}")
    done = taintwise("check", "dump.yaml")
    assert (done.code, "may have been cut short" in done.err) == (2, True)
