"""Files as people have them give the same findings as a clean one."""

import codecs
import gzip
import json

import pytest

from controlplane import manifests as m
from support.sources import checked, dump, errors, found, pointed_at, stuck, unread, write
from taintwise.formats.json_reader import JsonLocator

NODE, WEB = m.node("é", taints=[m.taint("gpu")]), stuck()
EXPECTED = [("unschedulable", "Deployment/default/web"), ("never-fails-over", "Deployment/default/web")]
LIST = {"apiVersion": "v1", "items": [NODE, WEB], "kind": "List"}
WARNINGS = (
    "Warning: v1 ComponentStatus is deprecated in v1.19+\n"
    "E1225 10:00:00.000000   123 memcache.go:287] couldn't get resource list for metrics.k8s.io/v1beta1: no\n"
)


def typed_list(item):
    bare = {key: value for key, value in item.items() if key not in ("apiVersion", "kind")}
    return {"kind": item["kind"] + "List", "apiVersion": item["apiVersion"], "items": [bare]}


LAYOUTS = {
    "a YAML stream": dump(NODE, WEB),
    "empty documents": "---\n---\n" + dump(NODE) + "---\n\n...\n---\nnull\n---\n" + dump(WEB) + "---\n",
    "Helm's comments": "---\n# Source: a/templates/off.yaml\n---\n# Source: a/templates/on.yaml\n" + dump(NODE, WEB),
    "a YAML List": dump(LIST),
    "typed YAML lists": dump(typed_list(NODE), typed_list(WEB)),
    "a JSON List": json.dumps(LIST, indent=2, ensure_ascii=False),
    "a JSON array": json.dumps([NODE, WEB], indent=2),
    "concatenated JSON": json.dumps(NODE, indent=2) + json.dumps(WEB, indent=2),
    "JSON Lines": f"{json.dumps(NODE)}\n{json.dumps(WEB)}\n",
    "JSON between dashes": f"{json.dumps(NODE)}\n---\n{json.dumps(WEB)}\n",
    "typed JSON lists": json.dumps(typed_list(NODE)) + json.dumps(typed_list(WEB), sort_keys=True),
    "a List in a List": json.dumps({**LIST, "items": [LIST]}),
}
SAVED = {
    "plainly": str.encode,
    "with a BOM": lambda text: text.encode("utf-8-sig"),
    "with CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "by PowerShell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "as UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "as UTF-32 with no mark": lambda text: text.encode("utf-32-le"),
    "below kubectl's warnings": lambda text: (WARNINGS + text).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_findings_are_those_of_a_clean_file(layout, saved):
    write({"my café/all.YML": SAVED[saved](LAYOUTS[layout])})
    assert found(checked(".")) == found(checked("my café/all.YML")) == EXPECTED


@pytest.mark.parametrize("saved", ["with a BOM", "with CRLF", "below kubectl's warnings"])
@pytest.mark.parametrize(("layout", "text"), [("a YAML List", "- operator: Exists"), ("a JSON List", "{")])
def test_lines_stay_true(layout, text, saved):
    write({"all.yaml": SAVED[saved](LAYOUTS[layout])})
    assert pointed_at(checked("all.yaml").findings[1]) == ("all.yaml", text)


@pytest.mark.parametrize("encode", [dump, json.dumps])
def test_null_is_the_same_as_absent(encode):
    web = m.deployment("web")
    web["spec"]["template"]["spec"] |= dict.fromkeys(["tolerations", "nodeSelector", "affinity", "volumes"])
    write({"all.yaml": encode({**LIST, "items": [NODE, web]})})
    assert found(checked("all.yaml")) == EXPECTED[:1]


@pytest.mark.parametrize("encode", [dump, json.dumps])
def test_a_whole_number_may_have_a_point(encode):
    web = m.deployment("web", replicas=2.0, tolerations=[m.toleration("other", seconds=60.0)])
    write({"all.yaml": encode({**LIST, "items": [NODE, web]})})
    assert found(checked("all.yaml")) == EXPECTED[:1]


@pytest.mark.parametrize("encode", [dump, json.dumps])
def test_files_with_marks_may_be_joined(encode):
    joint = "---\n" if encode is dump else "\n"
    write({"all.yaml": joint.join("\ufeff" + encode(each) for each in (NODE, WEB))})
    assert found(checked("all.yaml")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(LIST)[:-40], "the file ends in the middle of a value"),
        (b"\x7fELF\x02\x01\x01" + bytes(9), "not text"),
        (b"\x00\x00\x00\x01Bud1" + bytes(8), "not text"),  # a .DS_Store, whose start could be UTF-32
        (b"\x00asm\x01\x00\x00\x00", "not text"),  # WebAssembly, whose start could be UTF-16
        (gzip.compress(dump(WEB).encode()), "gzip archive"),
        ("{{- if .Values.enabled }}\n" + dump(WEB) + "{{- end }}\n", "unrendered template"),
        (dump({**LIST, "items": [typed_list(WEB)["items"][0]]}), "no apiVersion and kind"),
        (dump(NODE) + dump(WEB), "add a line with ---"),
        (f"```yaml\n{dump(WEB)}```\n", "Markdown fence"),
        (dump(WEB).replace("apiVersion: ", "apiVersion:\xa0"), "no-break space"),
        (dump(WEB).replace("kind:", "<<<<<<< HEAD\nkind:"), "merge conflict"),
        (dump({**WEB, "kind": "deployment"}), "did you mean Deployment?"),
        (dump({**WEB, "apiVersion": "v1"}), "write apiVersion: apps/v1"),
    ],
)
def test_what_is_ambiguous_gets_a_message_with_the_cause(content, cause):
    write({"in.yaml": content})
    [error] = errors("in.yaml")
    assert cause in error


def test_a_table_of_nodes_is_unread_with_the_command_that_shows_the_taints():
    write({"in.yaml": "NAME   STATUS   ROLES    AGE\none    Ready    <none>   3d\n"})
    assert "kubectl get nodes -o yaml" in unread(checked("in.yaml"))


@pytest.mark.parametrize("spelling", [b"spec", rb"\u0073pec"])
def test_of_two_equal_json_keys_the_last_is_pointed_at(spelling):
    text = b'{\n"spec": 1,\n"%s": 2\n}' % spelling
    assert JsonLocator("twice.json", text, 1).locate(("spec",)).line == 3
