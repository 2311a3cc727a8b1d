"""What was not judged is in every format of every command, grouped for a person and whole for a program."""

import json

import pytest

from controlplane import manifests as m
from support.cli import taintwise
from taintwise import diff, explain, load, matrix

TEMPLATE = "{% if on %}\napiVersion: apps/v1\nkind: Deployment\n{% endif %}\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "all.json").write_text(json.dumps([m.node("a"), m.node("b"), m.deployment("web")]))
    (tmp_path / "worker.yaml").write_text(TEMPLATE)
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        *(f"check . -o {each}" for each in ("text", "json", "sarif", "junit", "github", "markdown", "html")),
        *(f"diff . . -o {each}" for each in ("text", "json", "markdown")),
        *(f"fix . -o {each}" for each in ("text", "json", "patch")),
        *(
            f"{verb} -f . -o {each}"
            for verb in ("explain deploy/web", "matrix", "simulate drain a")
            for each in ("text", "json")
        ),
    ],
)
def test_every_report_names_it_and_fails_when_asked(folder, command):
    done = taintwise(*command.split(), "--fail-on-unread", cwd=folder)
    assert (done.code, "worker.yaml" in done.out) == (1, True)


def test_no_findings_does_not_stand_alone(folder):
    done = taintwise("check", ".", cwd=folder)
    assert (done.code, done.out.splitlines()[-1]) == (
        0,
        "No findings in 1 workload and 2 nodes. Not checked: 1 template.",
    )


def test_long_lists_are_grouped_unless_all_is_asked_for(folder):
    for number in range(40):
        (folder / f"t{number}.yaml").write_text(TEMPLATE)
        (folder / f"d{number}.json").write_text(json.dumps(m.deployment(f"d{number}", runtimeClassName=f"r{number}")))
    short, long = (taintwise("check", ".", *flags, cwd=folder).out for flags in ([], ["-v"]))
    assert len(short.splitlines()) <= 12
    assert "41 templates" in short
    assert all(f"t{number}.yaml:" in long and f"RuntimeClass r{number} " in long for number in range(40))


def test_an_object_that_is_not_found_may_be_one_that_was_not_judged(folder):
    assert "1 input could not be checked" in taintwise("explain", "deploy/worker", "-f", ".", cwd=folder).err


@pytest.mark.parametrize("command", ["check . -n other", "simulate drain -f . --exclude all.json"])
def test_nothing_to_do_may_be_because_something_was_not_judged(folder, command):
    (folder / "namespace.json").write_text(json.dumps(m.manifest("v1", "Namespace", "shop")))
    done = taintwise(*command.split(), cwd=folder)
    assert (done.code, "1 input could not be checked" in done.err) == (2, True)


def test_where_a_placeholder_decides_the_placement_it_is_unknown(tmp_path):
    def version(name, value):
        web = m.deployment("web", tolerations=[m.toleration("team", value)])
        (tmp_path / name).write_text(json.dumps([m.node("n", taints=[m.taint("team", "shop")]), web]))
        return load(tmp_path / name)

    old, new = version("old.json", "shop"), version("new.json", "${TEAM}")
    assert explain(new, "deploy/web").schedulable is None
    assert [cell.answer for cell in matrix(new).tables[0].rows[0].cells] == ["unknown"]
    changes = [(each.after, each.regression) for change in diff(old, new).changed for each in change.differences]
    assert changes == [("unknown", False)] * 2  # the placement, and the tolerations
