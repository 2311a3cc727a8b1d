"""The printed diff shows no secret that stands near the change."""

import subprocess

import pytest

from taintwise.commands.fix.result import FileChange
from taintwise.commands.fix.unified_diff import unified_diff

LIST = "tolerations:\n- key: a\n  effect: OLD\n"
APPLIES = {
    "an env value above": f"env:\n- name: A\n  value: CANARY\n{LIST}volumes: []\n",
    "a value of any name below": f"{LIST}db:\n  dsn: CANARY\n",
    "a comment above the end of the file": f"a: 1\n# CANARY\n{LIST}",
    "a value between two changes": f"{LIST}db:\n  dsn: CANARY\nother:\n  effect: OLD\nlast: 1\n",
}
HIDDEN = {
    "a password on the next line": f"{LIST}adminPassword: CANARY\n",
    "an address on the next line": f"{LIST}url: https://me:CANARY@example.com/a\n",
    "one-line JSON": '{"env": [{"name": "A", "value": "CANARY"}], "tolerations": [{"effect": "OLD"}]}\n',
}


@pytest.mark.parametrize("text", APPLIES.values(), ids=APPLIES)
def test_context_is_left_out_and_the_diff_still_applies(tmp_path, text):
    diff = unified_diff(FileChange("a.yaml", text, text.replace("OLD", "NEW")))
    assert "CANARY" not in diff
    (tmp_path / "a.yaml").write_text(text)
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "a.yaml").read_text() == text.replace("OLD", "NEW")


@pytest.mark.parametrize("text", HIDDEN.values(), ids=HIDDEN)
def test_a_secret_on_a_line_that_must_be_shown_is_hidden(text):
    diff = unified_diff(FileChange("a.yaml", text, text.replace("OLD", "NEW")))
    assert "CANARY" not in diff
    assert diff.endswith("Use --write instead.\n")
