"""The Helm values that are passed to a Terraform module that is not in the input."""

import pytest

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


def module_with(arguments):
    return f'variable "unset" {{}}\nmodule "addons" {{\n source = "example/addons/aws"\n {arguments}\n}}\n'


HCL_ARGUMENTS = {
    'dns_tolerations = [{ key = "a", operator = "Exists", value = "b" }]': ["invalid-toleration"],
    'dns = { tolerations = concat([{ key = "a", effect = "NoShedule" }], var.unset) }': ["invalid-toleration"],
    'tolerations = [{ key = "a", value = true, effect = "NoExecute", toleration_seconds = "60" }]': [],
    'tolerations = [{ key = "a", operator = "Exists", value = null }]': [],
    'tolerations = [{ key = var.unset, value = "b" }, { name = "a", value = "b" }]': [],
    'dns = { tolerations = [{ key = "a" }], tolerations = [{ key = "b" }] }': ["duplicate-key"],
    'dns = yamlencode({ tolerations = [{ key = "a" }], tolerations = [] })': ["duplicate-key"],
    'pools = { gpu = { taints = [{ key = "a" }], taints = [{ key = "b" }] } }': ["duplicate-key"],
    'pools = { gpu = { taints = [{ key = "a" }] }, gpu = { size = 1 } }': ["duplicate-key"],
    'dns = { tolerations = [], tolerations = [{ key = "b" }], name = "a", name = "b" }': [],
    'dns = merge({ tolerations = [{ key = "a" }] }, { tolerations = [{ key = "b" }] })': [],
}


@pytest.mark.parametrize(("arguments", "rules"), HCL_ARGUMENTS.items())
def test_hcl_arguments_of_a_missing_module_are_checked(repository, arguments, rules):
    result = repository.write({"main.tf": module_with(arguments), "web.json": web()}).check()
    found = [(finding.rule, finding.object.name, finding.location.line) for finding in result.findings]
    assert found == [(rule, "addons", 4) for rule in rules]


def test_a_repeated_key_in_a_local_is_reported_once_for_a_resource_in_a_loop(repository):
    text = """locals {
      values = { tolerations = [{ key = "a" }], tolerations = [{ key = "b" }] }
    }
    resource "helm_release" "dns" {
      count = 2
      name = "dns-${count.index}"
      repository = "https://charts.invalid"
      chart = "dns"
      values = [yamlencode(local.values)]
    }"""
    result = repository.write({"main.tf": text, "web.json": web()}).check()
    assert [(finding.rule, finding.location.line) for finding in result.findings] == [("duplicate-key", 2)]


def test_an_hcl_list_for_a_missing_module_is_compared(repository):
    files = {
        "old/main.tf": module_with('tolerations = [{ key = "a" }]'),
        "new/main.tf": module_with("tolerations = []"),
    }
    top = repository.write(files | {"old/web.json": web(), "new/web.json": web()}).folder
    [change] = taintwise.diff(taintwise.load(top / "old"), taintwise.load(top / "new")).changed
    assert (change.object.name, change.component) == ("addons", "tolerations")
