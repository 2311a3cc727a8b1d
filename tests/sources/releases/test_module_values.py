"""The Helm values that are passed to a Terraform module that is not in the input."""

import taintwise
from support.pools import web


def addons(values):
    text = f'module "addons" {{\n source = "example/addons/aws"\n dns = {{ extra_values = <<E\n{values}\nE\n}}\n}}'
    return f'variable "unset" {{}}\n{text}\n'


def test_tolerations_in_the_values_of_a_missing_module_are_validated(repository):
    values = "host: ${var.unset}\nserver:\n  tolerations:\n  - key: team\n    effect: NO_SCHEDULE"
    result = repository.write({"main.tf": addons(values), "web.json": web()}).check()
    [finding] = result.findings
    assert (finding.rule, finding.object.name, finding.location.line) == ("invalid-toleration", "addons", 9)
    assert [entry.object for entry in result.unread] == ["module.addons"]


def test_tolerations_in_the_values_of_a_missing_module_are_compared(repository):
    files = {"old/main.tf": addons("tolerations: [{key: team, operator: Exists}]"), "new/main.tf": addons("a: 1")}
    top = repository.write(files | {"old/web.json": web(), "new/web.json": web()}).folder
    [change] = taintwise.diff(taintwise.load(top / "old"), taintwise.load(top / "new")).changed
    assert (change.object.name, change.component) == ("addons", "dns.extra_values.tolerations")
