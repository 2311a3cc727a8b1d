"""The source editor, on texts whose every byte is stated."""

import pytest

from taintwise.commands.fix.edit.dialects import JSON, YAML
from taintwise.commands.fix.edit.editor import edit
from taintwise.commands.fix.edit.operations import Change, MoveField, Rearrange, RemoveField, SetField

NEW = {"key": "k", "value": "true"}


def edited(text, *operations, base=(), dialect=YAML):
    result = edit(text, [Change(0, base, operations)], dialect)
    assert not result.refused
    return result.text


LAYOUTS = {
    "a word that YAML would take for a boolean is quoted": (
        "a: yes  # c\n",
        SetField(("a",), "yes"),
        'a: "yes"  # c\n',
    ),
    "quotes are kept": ("a: 'x'\n", SetField(("a",), "z"), "a: 'z'\n"),
    "a number loses its quotes": ('a: "3"\n', SetField(("a",), 3), "a: 3\n"),
    "an empty value is filled": ("a:  # c\nb: 1\n", SetField(("a",), "x"), "a: x  # c\nb: 1\n"),
    "the last of two equal keys is the one that counts": ("a: 1\na: 2\n", SetField(("a",), 3), "a: 1\na: 3\n"),
    "a field follows a block scalar": ("a: |\n  # x\n\n", SetField(("b",), 1), "a: |\n  # x\nb: 1\n\n"),
    "a field follows blank lines that are kept": ("a: |+\n  x\n\n", SetField(("b",), 1), "a: |+\n  x\n\nb: 1\n"),
    "a missing last line end stays missing": ("a: 1\r\nb: 2", SetField(("c",), 3), "a: 1\r\nb: 2\r\nc: 3"),
    "a key is renamed where it stands": ('"x" : 1\nb: 2\n', MoveField(("x",), ("a",)), '"a" : 1\nb: 2\n'),
    "the field on a dash's line is removed": ("t:\n- a: 1\n  b: 2\n", RemoveField(("t", 0, "a")), "t:\n- b: 2\n"),
    "a moved field takes its comments along": (
        "c:\n- n: 1\n  t:  # why\n  # first\n  - a: 1  # one\n",
        MoveField(("c", 0, "t"), ("t",)),
        "c:\n- n: 1\nt:  # why\n# first\n- a: 1  # one\n",
    ),
    "a new entry is written like its neighbours": (
        "t:\n  -   key: 'a'\n",
        Rearrange(("t",), (0, NEW)),
        "t:\n  -   key: 'a'\n  -   key: 'k'\n      value: 'true'\n",
    ),
    "a moved entry takes its comments along": (
        "t:\n# one\n- a: 1\n# two\n- b: 2  # beside\nz: 1\n",
        Rearrange(("t",), (1, 0)),
        "t:\n# two\n- b: 2  # beside\n# one\n- a: 1\nz: 1\n",
    ),
    "the comments of a removed entry stay": (
        "t:\n# above\n- {a: '#'}  # beside\n",
        Rearrange(("t",), (NEW,)),
        't:\n# above\n# beside\n- {key: k, value: "true"}\n',
    ),
    "an emptied block list becomes brackets": ("t:  # c\n- a: 1\nz: 1\n", Rearrange(("t",), ()), "t: []  # c\nz: 1\n"),
    "a new list is indented like the others": (
        "c:\n  - a: 1\n",
        Rearrange(("t",), (NEW,)),
        'c:\n  - a: 1\nt:\n  - key: k\n    value: "true"\n',
    ),
    "a null becomes a list": ("t: null # c\n", Rearrange(("t",), (NEW,)), 't: # c\n- key: k\n  value: "true"\n'),
    "a flow list stays on its line": (
        "t: [{a: 1}]\n",
        Rearrange(("t",), (NEW, 0)),
        't: [{key: k, value: "true"}, {a: 1}]\n',
    ),
    "a comma goes before a comment": (
        "t: [\n  {a: 1}  # c\n ]\n",
        Rearrange(("t",), (0, NEW)),
        't: [\n  {a: 1},  # c\n  {key: k, value: "true"}\n ]\n',
    ),
}


@pytest.mark.parametrize(("text", "operation", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_yaml_keeps_its_layout(text, operation, expected):
    assert edited(text, operation) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a":"\\ud83d\\ude42"}', '{"a":"\\ud83d\\ude42","t":[{"key":"k","value":"true"}]}'),
        ('{"t": []}\n{"t": []}\n', '{"t": [{"key": "k", "value": "true"}]}\n{"t": []}\n'),
        ('{\n\t"t": null\n}', '{\n\t"t": [\n\t\t{\n\t\t\t"key": "k",\n\t\t\t"value": "true"\n\t\t}\n\t]\n}'),
    ],
)
def test_json_keeps_its_layout(text, expected):
    assert edited(text, Rearrange(("t",), (NEW,)), dialect=JSON) == expected


SHARED = "a:\n  t: &t\n  - key: x\nb:\n  t: *t  # same\n"
APPEND = Rearrange(("t",), (0, {"key": "k"}))
ANCHORS = {
    "an alias gets a list of its own": (
        SHARED,
        "b",
        "a:\n  t: &t\n  - key: x\nb:\n  t:  # same\n  - key: x\n  - key: k\n",
    ),
    "the anchor passes to its other user": (
        SHARED,
        "a",
        "a:\n  t:\n  - key: x\n  - key: k\nb:\n  t: &t  # same\n  - key: x\n",
    ),
    "a merged list is overridden": (
        "a: &a\n  t: [{key: x}]\nb:\n  <<: *a\n",
        "b",
        "a: &a\n  t: [{key: x}]\nb:\n  <<: *a\n  t: [{key: x}, {key: k}]\n",
    ),
    "an alias of a whole spec becomes a merge": (
        "a: &a\n  t: [{key: x}]\nb: *a\n",
        "b",
        "a: &a\n  t: [{key: x}]\nb:\n  <<: *a\n  t: [{key: x}, {key: k}]\n",
    ),
    "an anchor that nobody uses stays": ("a:\n  t: &t\n  - key: x\n", "a", "a:\n  t: &t\n  - key: x\n  - key: k\n"),
}


@pytest.mark.parametrize(("text", "user", "expected"), ANCHORS.values(), ids=ANCHORS)
def test_other_users_of_an_anchor_keep_their_value(text, user, expected):
    assert edited(text, APPEND, base=(user,)) == expected


def test_a_removed_entry_hands_its_anchor_on():
    text = "a:\n- &all {operator: Exists}\nb:\n- *all\n"
    assert edited(text, Rearrange(("a",), ({"key": "k"},))) == "a:\n- {key: k}\nb:\n- &all {operator: Exists}\n"


def test_one_edit_at_the_anchor_serves_users_that_all_want_it():
    result = edit(SHARED, [Change(0, (user,), (APPEND,)) for user in "ab"], YAML)
    assert (result.text, result.refused) == ("a:\n  t: &t\n  - key: x\n  - key: k\nb:\n  t: *t  # same\n", {})


@pytest.mark.parametrize(
    ("text", "operation", "reason"),
    [
        ("a: &a\n  t: [{key: x}]\nb: *a\n", APPEND, "shared through the anchor &a"),
        ("a: {x: 1, t: 2}\n", MoveField(("x",), ("t",)), "t already exists"),
        ("a: {t: text}\n", APPEND, "not the list"),
        ("m: &m {x: 1}\na: {<<: *m, x: 2}\n", RemoveField(("x",)), "without changing other values"),
    ],
)
def test_a_change_that_is_not_safe_is_refused_and_the_others_are_made(text, operation, reason):
    unsafe, safe = Change(0, ("a",), (operation,)), Change(1, (), (SetField(("z",), 2),))
    result = edit(text + "---\nz: 1\n", [unsafe, safe], YAML)
    assert result.text == text + "---\nz: 2\n"
    assert list(result.refused) == [unsafe]
    assert reason in result.refused[unsafe]
