"""The generated pages of docs/reference/ match the code, and their examples work."""

import pytest

from manual.generated import REFERENCE, generated
from manual.reference.commands import all_commands
from manual.reference.policy import EXAMPLES
from taintwise.policy.reading import load_policy


def test_the_generated_pages_are_current():
    pages = generated()
    outdated = []
    for name, text in pages.items():
        if not (REFERENCE / name).exists() or (REFERENCE / name).read_text() != text:
            outdated.append(name)
    for page in (REFERENCE / "rules").iterdir():
        if f"rules/{page.name}" not in pages:
            outdated.append(f"rules/{page.name}")
    assert outdated == [], "These pages of docs/reference/ do not match the code. Run `make reference`."


@pytest.mark.parametrize("section", EXAMPLES)
def test_the_example_of_a_policy_section_loads(section, tmp_path):
    file = tmp_path / "taintwise.yaml"
    file.write_text("apiVersion: taintwise.dev/v1alpha1\nkind: Policy" + EXAMPLES[section])
    assert {path[0] for path in load_policy([file]).places} == {section}


def test_every_command_has_an_example():
    for name, command in all_commands().items():
        assert f"\n  taintwise {name}" in command.help.partition("Examples:")[2], name
