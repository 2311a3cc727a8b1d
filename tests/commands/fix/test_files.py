"""What survives in a file, and what happens when it cannot be written."""

import codecs
import json
import os

import pytest
import yaml

import taintwise
from commands.fix.workbench import TIMED, write
from controlplane import manifests as m
from taintwise.commands.fix.edit.operations import EditError
from taintwise.commands.fix.edit.source_file import SourceFile
from taintwise.formats.boundary import Boundary
from taintwise.formats.writing import to_yaml


def workload(effect="NO_SCHEDULE", name="web"):
    return m.deployment(name, tolerations=[m.toleration("gpu", effect=effect)])


def kindless(effect):
    item = {key: value for key, value in workload(effect).items() if key not in ("kind", "apiVersion")}
    return {"items": [item], "kind": "DeploymentList", "apiVersion": "apps/v1"}


def as_yaml(effect):
    return "# Größe 🙂\n" + to_yaml(workload(effect))


FORMS = {
    "bom.yaml": lambda effect: as_yaml(effect).encode("utf-8-sig"),
    "powershell.yaml": lambda effect: codecs.BOM_UTF16_LE + as_yaml(effect).replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian.yaml": lambda effect: codecs.BOM_UTF16_BE + as_yaml(effect).encode("utf-16-be"),
    "no-mark.json": lambda effect: json.dumps(workload(effect), indent=2).encode("utf-16-le"),
    "mixed-ends.yaml": lambda effect: as_yaml(effect).replace("\n", "\r\n", 5).encode(),
    "empty documents é.YML": lambda effect: f"---\n---\n# Source: x\n---\n{as_yaml(effect)}---\n...\n".encode(),
    "warned.yaml": lambda effect: f"Warning: a: b: [\n\n{as_yaml(effect)}".encode(),
    "warned.json": lambda effect: f"Warning: old\n{json.dumps(workload(effect))}".encode(),
    "lines.jsonl": lambda effect: "".join(json.dumps(workload(effect, name)) + "\n" for name in "ab").encode(),
    "joined.json": lambda effect: "".join(json.dumps(workload(effect, name), indent=1) for name in "ab").encode(),
    "array.json": lambda effect: json.dumps([workload(effect)]).encode(),
    "typed-list.json": lambda effect: json.dumps(kindless(effect)).encode(),
    "typed-list.yaml": lambda effect: to_yaml(kindless(effect)).encode(),
    "json-like.yaml": lambda effect: (json.dumps(workload(effect)) + " # comment\n").encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_only_the_faulty_word_changes(tmp_path, name):
    file = tmp_path / name
    file.write_bytes(FORMS[name]("NO_SCHEDULE"))
    assert not taintwise.fix(taintwise.load(file), write=True).errors_remain
    assert file.read_bytes() == FORMS[name]("NoSchedule")


def test_nothing_is_written_unless_asked(tmp_path):
    file = write(tmp_path / "a.yaml", workload())
    result = taintwise.fix(taintwise.load(file))
    assert result.errors_remain
    assert (file.read_text(), result.files[0].after) == (to_yaml(workload()), to_yaml(workload("NoSchedule")))


def test_hard_links_stay_one_file(tmp_path):
    file = write(tmp_path / "in/app.yaml", m.deployment("web", tolerations=[m.toleration("a", effect="noschedule")]))
    (twin := tmp_path / "twin.yaml").hardlink_to(file)
    taintwise.fix(taintwise.load(file), write=True)
    assert twin.samefile(file)
    assert "effect: NoSchedule" in twin.read_text()


def test_a_link_stays_a_link_and_the_mode_survives(tmp_path):
    file, link = write(tmp_path / "real" / "a.yaml", workload()), tmp_path / "link.yaml"
    file.chmod(0o751)
    link.symlink_to(file)
    taintwise.fix(taintwise.load(link), write=True)
    assert link.is_symlink()
    assert (file.read_text(), file.stat().st_mode & 0o777) == (to_yaml(workload("NoSchedule")), 0o751)
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("meanwhile", ["not: [yaml", "", to_yaml(workload("NO_EXECUTE")), to_yaml(workload(name="b"))])
def test_a_file_that_changed_after_it_was_loaded_is_left_alone(tmp_path, meanwhile):
    file = write(tmp_path / "a.yaml", workload())
    inventory = taintwise.load(file)
    file.write_text(meanwhile)
    result = taintwise.fix(inventory, write=True)
    assert file.read_text() == meanwhile
    assert "changed after taintwise read it" in result.unfixed[0].reason
    assert result.errors_remain


def test_a_file_that_changed_just_before_the_write_is_left_alone(tmp_path):
    file = write(tmp_path / "a.yaml", workload())
    source = SourceFile(str(file), Boundary(tmp_path))
    file.write_text("# theirs\n")
    with pytest.raises(EditError, match="changed after taintwise read it"):
        source.write()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["# theirs\n"]


def test_a_write_that_fails_leaves_the_file_whole(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    write(tmp_path / "a.yaml", workload())
    monkeypatch.setattr(os, "fsync", no_space)
    result = taintwise.fix(taintwise.load(tmp_path), write=True)
    assert [each.read_text() for each in tmp_path.iterdir()] == [to_yaml(workload())]
    assert (result.fixes, result.errors_remain) == ((), True)
    assert "No space left" in result.unfixed[0].reason


def test_a_broken_file_stops_every_fix_since_it_may_hold_the_nodes(tmp_path):
    file = write(tmp_path / "a.yaml", workload())
    (tmp_path / "nodes.yaml").write_text("apiVersion: v1\nkind: Node\nspec: [\n")
    with pytest.raises(taintwise.InputError, match=r"nodes\.yaml"):
        taintwise.fix(taintwise.load(tmp_path), write=True)
    assert file.read_text() == to_yaml(workload())


@pytest.mark.parametrize("order", [1, -1])
def test_an_agent_keeps_the_blanket_that_it_shares_through_an_anchor(tmp_path, order):
    blanket = [m.toleration()]
    items = [m.deployment("web", tolerations=blanket), m.daemonset("logs", tolerations=blanket)][::order]
    file = tmp_path / "list.yaml"
    file.write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [*items, m.node("a")]}))
    assert "tolerations: *" in file.read_text()
    taintwise.fix(taintwise.load(file), write=True)
    after = yaml.safe_load(file.read_text())["items"][:2][::order]
    assert [each["spec"]["template"]["spec"]["tolerations"] for each in after] == [TIMED, blanket]
