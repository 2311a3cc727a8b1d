"""Evaluating HCL: what can be known is read, and the rest is never taken for "no taint"."""

import subprocess
import sys

import pytest

import taintwise
from pools.support import COREDNS, policy, web

TAINT = '{ key = "a", value = "b", effect = "NoSchedule" }'
PRELUDE = f"""
variable "unset" {{}}
variable "taints" {{ default = [{TAINT}] }}
variable "none" {{ default = [] }}
variable "optional" {{
  type    = object({{ taints = optional(list(map(string)), [{TAINT}]) }})
  default = {{}}
}}
data "external" "x" {{}}
module "vpc" {{ source = "terraform-aws-modules/vpc/aws" }}
locals {{
  mixed = {{ subnet = module.vpc.private_subnets, taints = var.taints }}
  pools = {{ one = {{ taints = var.taints }}, two = {{}} }}
}}
"""


def pool(taints="var.taints", more="", name='"p"'):
    return f"""
resource "digitalocean_kubernetes_node_pool" "p" {{
  name = {name}
  size = "s-2vcpu-4gb"
  {more}
  dynamic "taint" {{
    for_each = {taints}
    content {{
      key    = taint.value.key
      value  = taint.value.value
      effect = taint.value.effect
    }}
  }}
}}
"""


def cluster(name="c", taint='taint {\nkey = "a"\nvalue = "b"\neffect = "NoSchedule"\n}'):
    return f"""
resource "digitalocean_kubernetes_cluster" "{name}" {{
  name = "{name}"
  node_pool {{
    name = "{name}-main"
    size = "s-2vcpu-4gb"
    {taint}
  }}
}}
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("var.taints", ["a=b:NoSchedule"]),
        ("var.none", []),
        ("var.optional.taints", ["a=b:NoSchedule"]),
        ("local.mixed.taints", ["a=b:NoSchedule"]),
        ('local.pools["one"].taints', ["a=b:NoSchedule"]),
        ("try(local.pools.two.taints, [])", []),
        ('lookup(local.pools.two, "taints", [])', []),
        ("concat(var.none, var.taints)", ["a=b:NoSchedule"]),
        ("length(var.none) > 0 ? [] : var.taints", ["a=b:NoSchedule"]),
        ('[for t in var.taints : merge(t, { key = "${t.key}2" }) if t.key != "z"]', ["a2=b:NoSchedule"]),
        ("{ for t in var.taints : t.key => t }", ["a=b:NoSchedule"]),
        ("flatten([for p in values(local.pools) : try(p.taints, [])])", ["a=b:NoSchedule"]),
    ],
)
def test_a_value_that_can_be_worked_out_is_read(repository, expression, expected):
    assert repository.write({"main.tf": PRELUDE + pool(expression)}).taints() == {"p": expected}


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("var.unset", "var.unset has no value; pass --var-file"),
        ("concat(var.taints, var.unset)", "var.unset has no value"),
        ("merge({}, var.unset)", "var.unset has no value"),
        ("var.unset ? var.taints : []", "var.unset has no value"),
        ("[for t in var.taints : t if var.unset]", "var.unset has no value"),
        ('[{ key = "a", value = var.unset, effect = "NoSchedule" }]', "var.unset has no value"),
        ('[{ key = "a-${var.unset}", value = "b", effect = "NoSchedule" }]', "var.unset has no value"),
        ("try(data.external.x.result.taints, [])", "data.external.x is known only to Terraform"),
        ('[{ key = "a", value = data.external.x.id, effect = "NoSchedule" }]', "data.external.x"),
        ("try(module.vpc.taints, [])", "module.vpc.taints is known only to Terraform"),
        ('lookup(local.mixed, "taints", [])', "module.vpc.private_subnets"),
        ('terraform.workspace == "prod" ? var.taints : []', "set TF_WORKSPACE"),
        ('templatestring("a", {}) == "a" ? var.taints : []', "templatestring() could not be evaluated"),
        ('yamldecode(file("missing.yaml"))', "file() could not be evaluated"),
    ],
)
def test_a_value_that_cannot_be_worked_out_is_unknown_and_says_why(repository, expression, cause):
    repository.write({"main.tf": PRELUDE + pool(expression)})
    assert repository.taints()["p"][-1:] == ["?"]
    assert cause in repository.assumed()


@pytest.mark.parametrize(
    ("repetition", "expected"),
    [
        ("count = 0", []),
        ("count = 2", [False, False]),
        ("count = var.unset", [True]),
        ("count = try(data.external.x.result.count, 0)", [True]),
        ("for_each = {}", []),
        ("for_each = local.pools", [False, False]),
        ("for_each = var.unset", [True]),
        ("for_each = merge({}, var.unset)", [True]),
        ("for_each = { one = local.mixed }", [True]),
    ],
)
def test_a_pool_that_may_or_may_not_exist_is_unknown(repository, repetition, expected):
    pools = repository.write({"main.tf": PRELUDE + pool(more=repetition)}).cluster().pools
    assert [bool(each.unknown_taints) for each in pools] == expected


def test_each_instance_gets_its_own_taints(repository):
    source = pool("try(each.value.taints, [])", "for_each = local.pools", "each.key")
    assert repository.write({"main.tf": PRELUDE + source}).taints() == {"one": ["a=b:NoSchedule"], "two": []}


@pytest.mark.parametrize("value", ["var.unset", "data.external.x.id", 'try(module.vpc.name, "b")'])
def test_an_unknown_in_the_content_of_a_dynamic_block_is_unknown(repository, value):
    source = pool().replace("taint.value.value", value)
    assert repository.write({"main.tf": PRELUDE + source}).taints() == {"p": ["?"]}


@pytest.mark.parametrize(
    "repetition",
    ["for_each = module.m.pools", "for_each = merge({ c = 3 }, module.m.pools)", "count = module.m.number"],
)
def test_pools_that_are_repeated_by_a_module_s_output_are_not_lost(repository, repetition):
    outputs = 'output "pools" { value = { a = 1, b = 2 } }\noutput "number" { value = 2 }'
    source = PRELUDE + 'module "m" { source = "./m" }' + pool(more=repetition)
    assert repository.write({"main.tf": source, "m/main.tf": outputs}).taints()["p"][-1] == "?"


def test_a_null_for_a_variable_that_is_not_nullable_is_not_an_empty_list(repository):
    variable = f'variable "taints" {{\ndefault = [{TAINT}]\nnullable = false\n}}'
    repository.write({"main.tf": 'module "m" {\nsource = "./m"\ntaints = null\n}', "m/main.tf": variable + pool()})
    assert repository.taints() == {"p": ["?"]}


def test_an_unknown_dynamic_block_beside_a_static_one_keeps_the_static_one(repository):
    static = 'taint {\nkey = "s"\nvalue = "1"\neffect = "NoExecute"\n}'
    assert repository.write({"main.tf": PRELUDE + pool("var.unset", static)}).taints() == {"p": ["s=1:NoExecute", "?"]}


def test_variables_come_from_where_terraform_takes_them_in_its_order(repository, monkeypatch, tmp_path):
    keys = '[for k in [var.a, var.b, var.c, var.d, var.e] : { key = k, value = 1, effect = "NoSchedule" }]'
    declarations = "".join(f'variable "{name}" {{ default = "default" }}\n' for name in "abcde")
    monkeypatch.setenv("TF_VAR_b", "environment")
    repository.write(
        {
            "infra/main.tf": declarations + pool(keys),
            "infra/terraform.tfvars": 'c = "tfvars"\nd = "x"\ne = "x"\n',
            "infra/z.auto.tfvars.json": {"d": "auto", "e": "y"},
            "env/prod.tfvars": 'e = "flag"\n',
        }
    )
    (found,) = repository.pools(var_files=[tmp_path / "env/prod.tfvars"]).values()
    assert [taint.key for taint in found.taints] == ["default", "environment", "tfvars", "auto", "flag"]


def test_a_collection_in_the_environment_is_unknown(repository, monkeypatch):
    monkeypatch.setenv("TF_VAR_none", f"[{TAINT}]")
    assert repository.write({"main.tf": PRELUDE + pool("var.none")}).taints() == {"p": ["?"]}


def test_a_tfvars_file_that_is_not_read_is_named(repository):
    repository.write({"main.tf": PRELUDE + pool("var.none"), "prod.tfvars": f"none = [{TAINT}]"})
    assert "prod.tfvars; pass the one that you use with --var-file" in repository.assumed()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("taints = var.taints", ["a=b:NoSchedule"]),
        ("taints = module.source.taints", ["a=b:NoSchedule"]),
        ("", []),
        ("taints = var.unset", ["?"]),
        ("for_each = var.unset", ["?"]),
    ],
)
def test_a_local_module_is_read_through_its_caller_and_not_by_itself(repository, arguments, expected):
    calls = f'module "source" {{ source = "../source" }}\nmodule "m" {{\nsource = "../pool"\n{arguments}\n}}'
    repository.write(
        {
            "prod/main.tf": PRELUDE + calls,
            "source/main.tf": f'output "taints" {{ value = [{TAINT}] }}',
            "pool/main.tf": 'variable "taints" { default = [] }\n' + pool(),
        }
    )
    assert list(repository.taints().values()) == [expected]
    assert len(repository.cluster().pools) == 1


def test_the_json_syntax_is_read(repository):
    content = {"key": "${taint.value}", "value": "b", "effect": "NoSchedule"}
    pools = {
        name: {"name": name, **body}
        for name, body in {
            "static": {"taint": [{"key": "${var.key}", "value": "b", "effect": "NoSchedule"}]},
            "dynamic": {"dynamic": {"taint": {"for_each": "${var.unset}", "content": content}}},
        }.items()
    }
    variables = {"key": {"default": "a"}, "unset": {}}
    repository.write(
        {"main.tf.json": {"variable": variables, "resource": {"digitalocean_kubernetes_node_pool": pools}}}
    )
    assert repository.taints() == {"static": ["a=b:NoSchedule"], "dynamic": ["?"]}


def test_an_override_file_makes_the_block_unknown(repository):
    override = 'resource "digitalocean_kubernetes_node_pool" "p" {\nsize = "c-4"\n}'
    repository.write({"main.tf": PRELUDE + pool("var.none"), "a_override.tf": override})
    assert repository.taints()["p"] == ["?"]


def test_comments_strings_and_heredocs_do_not_hide_a_block(repository):
    noise = """
        /* resource "x" "y" { */
        locals {
          text = "} ${join("}", ["\\"", "{"])} $${not} # no comment"
          script = <<-EOT
            } "
            %{ if true }${upper("{")}%{ endif }
          EOT
          number = 1.5e3 * -2 // }
        }
    """
    assert repository.write({"main.tf": noise + PRELUDE + pool("var.unset")}).taints() == {"p": ["?"]}


def test_a_finding_points_at_the_line_that_spells_the_value(repository):
    values = f'taints = [\n{TAINT},\n{{ key = "c", value = "d",\neffect = "NO_EXECUTE" }}]'
    (finding,) = repository.write({"main.tf": PRELUDE + pool(), "terraform.tfvars": values}).check().findings
    assert (finding.location.file, finding.location.line) == (str(repository.folder / "terraform.tfvars"), 4)
    assert (finding.rule, finding.hint) == ("invalid-taint", "Write NoExecute.")


@pytest.mark.parametrize("name", ["main.tf", "terraform.tfvars"])
def test_broken_hcl_is_one_line_with_its_place(repository, name):
    repository.write({"main.tf": cluster(), name: "\n\nx = }\n"})
    assert repository.error().startswith(f"{name}:1: not HCL: ")


def test_a_broken_local_module_is_an_error_and_not_a_cluster_without_its_pools(repository):
    repository.write({"main.tf": cluster() + 'module "m" { source = "./m" }', "m/main.tf": pool() + "x = = ="})
    assert repository.error().startswith("m/main.tf:")


def test_a_module_that_crashes_the_evaluator_does_not_stop_the_others(repository):
    repository.write({"bad/main.tf": pool('"not a collection"'), "good/main.tf": cluster()})
    assert repository.error().startswith("bad:1: cannot be evaluated: the evaluator crashed on it")
    assert [pool.name for pool in taintwise.load(repository.folder).clusters[0].pools] == ["c-main"]


def test_a_module_that_is_not_in_the_input_may_add_pools(repository):
    repository.write({"main.tf": cluster() + 'module "more" { source = "example/pools/digitalocean" }'})
    assert repository.findings() == [("warning", "unschedulable", COREDNS)]
    assert "module.more" in repository.assumed()
    repository.write({"taintwise.json": policy(cluster={"complete": True})})
    assert repository.findings() == [("error", "unschedulable", COREDNS)]


def test_an_unknown_pool_silences_the_finding_but_is_listed(repository):
    repository.write({"main.tf": PRELUDE + cluster() + pool("var.unset"), "web.json": web()})
    assert repository.findings() == []
    assert "The taints of pool p (" in repository.assumed()


def test_what_terraform_installs_is_listed_as_not_rendered(repository):
    repository.write({"main.tf": cluster() + 'resource "helm_release" "ingress" { chart = "nginx" }'})
    assert "helm_release.ingress" in repository.assumed("not-rendered")


def test_evaluating_prints_nothing_and_leaves_nothing_behind(repository):
    repository.write({"main.tf": PRELUDE + cluster() + 'module "gone" { source = "./gone" }'})
    program = "import sys, taintwise; assert taintwise.load(sys.argv[1]).clusters[0].pools"
    run = subprocess.run([sys.executable, "-c", program, repository.folder], capture_output=True, check=True)
    assert (run.stdout, run.stderr) == (b"", b"")
    assert [path.name for path in repository.folder.iterdir()] == ["main.tf"]


def test_a_pool_joins_the_cluster_that_it_refers_to(repository):
    untainted = pool("[]", "cluster_id = digitalocean_kubernetes_cluster.dev.id")
    (finding,) = repository.write({"main.tf": cluster("prod") + cluster("dev") + untainted}).check().findings
    assert (str(finding.object), finding.clusters) == (COREDNS, ("prod",))
