"""Evaluating HCL: what can be known is read, and the rest is never taken for "no taint"."""

import subprocess
import sys

import pytest

from support.objects import policy
from support.pools import COREDNS, web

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
        ('lookup(local.mixed, "taints", [])', ["a=b:NoSchedule"]),
        ("try(local.mixed, {}).taints", ["a=b:NoSchedule"]),
        ("merge(var.unset, local.mixed).taints", ["a=b:NoSchedule"]),
        ("merge(local.mixed, var.unset ? { other = 1 } : {}).taints", ["a=b:NoSchedule"]),
        ("try(merge({}, var.unset ? { other = 1 } : {}).taints, [])", []),
        ("var.unset && false ? [] : var.taints", ["a=b:NoSchedule"]),
        ("(var.unset ? local.mixed : { taints = var.taints }).taints", ["a=b:NoSchedule"]),
        ("yamldecode(yamlencode(local.mixed)).taints", ["a=b:NoSchedule"]),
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
        ("try(data.external.x.result.taints, [])", "data.external.x.result is known only to Terraform"),
        ('[{ key = "a", value = data.external.x.id, effect = "NoSchedule" }]', "data.external.x"),
        ("try(module.vpc.taints, [])", "module.vpc.taints is known only to Terraform"),
        ('terraform.workspace == "prod" ? var.taints : []', "set TF_WORKSPACE"),
        ('uuid() == "a" ? var.taints : []', "uuid() is known only to Terraform"),
        ("merge(local.mixed, var.unset ? { taints = [] } : {}).taints", "var.unset has no value"),
        ("try(merge({}, var.unset ? { taints = [] } : {}).taints, [])", "var.unset has no value"),
        ("tolist(var.unset) == null ? [] : var.taints", "var.unset has no value"),
        ('try(yamldecode("a: ["), [])', "cannot be decoded (not YAML"),
        ("merge(local.mixed, var.unset).taints", "var.unset has no value"),
        ("try({ a = var.unset.b, taints = var.taints }, {}).taints", "var.unset has no value"),
        ('"not a collection"', "main.tf:20 cannot be evaluated, because a collection is needed"),
        ('yamldecode(file("missing.yaml"))', "there is no file"),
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
        ("for_each = { one = local.mixed }", [False]),
        ("for_each = merge(var.unset, local.pools)", [False, False, True]),
        ('for_each = toset(["a", var.unset])', [False, True]),
        ("lifecycle { enabled = false }", []),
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
    ["for_each = module.m.pools", "for_each = merge({ b = 3 }, module.m.pools)", "count = module.m.number"],
)
def test_pools_that_are_repeated_by_a_module_s_output_are_not_lost(repository, repetition):
    outputs = 'output "pools" { value = { a = 1, b = 2 } }\noutput "number" { value = 2 }'
    source = PRELUDE + 'module "m" { source = "./m" }' + pool(more=repetition)
    pools = repository.write({"main.tf": source, "m/main.tf": outputs}).cluster().pools
    assert [(len(each.taints), each.unknown_taints) for each in pools] == [(1, "")] * 2


def test_a_null_for_a_variable_that_is_not_nullable_is_not_an_empty_list(repository):
    variable = f'variable "taints" {{\ndefault = [{TAINT}]\nnullable = false\n}}'
    repository.write({"main.tf": 'module "m" {\nsource = "./m"\ntaints = null\n}', "m/main.tf": variable + pool()})
    assert repository.taints() == {"p": ["a=b:NoSchedule"]}


def test_an_unknown_dynamic_block_beside_a_static_one_keeps_the_static_one(repository):
    static = 'taint {\nkey = "s"\nvalue = "1"\neffect = "NoExecute"\n}'
    assert repository.write({"main.tf": PRELUDE + pool("var.unset", static)}).taints() == {"p": ["s=1:NoExecute", "?"]}


def test_variables_come_from_where_terraform_takes_them_in_its_order(repository, monkeypatch, tmp_path):
    keys = '[for k in [var.a, var.b, var.c, var.d, var.e] : { key = k, value = 1, effect = "NoSchedule" }]'
    declarations = "".join(f'variable "{name}" {{ default = "default" }}\n' for name in "abcde")
    declarations += 'locals { spelt_in_the_code = "environment" }\n'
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


def test_a_value_in_the_environment_is_parsed_if_the_variable_is_a_collection(repository, monkeypatch):
    monkeypatch.setenv("TF_VAR_taints", f"[{TAINT}]")
    repository.write({"main.tf": 'variable "taints" { type = list(any) }\n' + f"locals {{ spelt = {TAINT} }}" + pool()})
    assert repository.taints() == {"p": ["a=b:NoSchedule"]}


def test_a_tfvars_file_that_is_not_read_is_named(repository):
    repository.write({"main.tf": PRELUDE + pool("var.none"), "prod.tfvars": f"none = [{TAINT}]"})
    assert "prod.tfvars were not used. Pass the file that you deploy with as --var-file" in repository.assumed()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("prod.tfvars", f"pool = {{ size = 1, taints = [{TAINT}] }}", ["?"]),
        ("prod.tfvars", "pool = { size = 9, taints = [] }", []),
        ("example.tfvars", f"pool = {{ size = 1, taints = [{TAINT}] }}", []),
    ],
)
def test_what_a_tfvars_file_that_is_not_read_would_change_is_unknown(repository, name, values, expected):
    variable = 'variable "pool" { default = { size = 1, taints = [] } }'
    assert repository.write({"main.tf": variable + pool("var.pool.taints"), name: values}).taints() == {"p": expected}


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


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ('resource "digitalocean_kubernetes_node_pool" "p" { name = "q" }', {"q": ["a=b:NoSchedule"]}),
        (pool("[]"), {"p": []}),
        ('variable "taints" { default = [] }', {"p": []}),
    ],
)
def test_an_override_file_replaces_what_it_names(repository, override, expected):
    assert repository.write({"main.tf": PRELUDE + pool(), "a_override.tf": override}).taints() == expected


def test_a_tofu_file_takes_the_place_of_the_tf_file_of_its_name(repository):
    assert repository.write({"a.tf": pool("[]", name='"tf"'), "a.tofu": cluster()}).pools().keys() == {"c-main"}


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


def unread(repository):
    return [
        (each.kind, each.location.file.removeprefix(f"{repository.folder}/"), each.may_define_nodes)
        for each in repository.cluster().unread
    ]


def test_broken_hcl_with_nothing_beside_it_is_one_line_with_its_place(repository):
    error = repository.write({"main.tf": "a = 1\n\nx = }\n"}).error()
    assert error.startswith("main.tf:3: ")
    assert "not HCL: expected a value, found '}'" in error


def test_a_broken_var_file_that_the_user_names_is_an_error(repository):
    repository.write({"main.tf": cluster(), "prod.tfvars": "x = }"})
    assert repository.error(var_files=[repository.folder / "prod.tfvars"]).startswith("prod.tfvars:1: not HCL: ")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terraform.tfvars", "x = }"),
        ("secrets.auto.tfvars", "\0GITCRYPT\0"),
        ("secrets.auto.tfvars.json", {"none": "ENC[AES256_GCM,data:AA==]", "sops": {"mac": "ENC[]"}}),
    ],
)
def test_a_var_file_that_cannot_be_read_may_set_any_variable(repository, name, content):
    repository.write({"main.tf": PRELUDE + cluster() + pool("var.none"), name: content})
    assert repository.taints() == {"c-main": ["a=b:NoSchedule"], "p": ["?"]}
    assert sorted(unread(repository)) == [("file", name, False), ("pool", "main.tf", True)]
    assert repository.taints(exclude=[name])["p"] == []


@pytest.mark.parametrize(
    "files", [{"m/main.tf": pool() + "x = = ="}, {}, {"m/main.tf": 'module "m" { source = "./" }'}]
)
def test_a_local_module_that_cannot_be_read_leaves_the_nodes_incomplete(repository, files):
    repository.write({"main.tf": cluster() + 'module "m" { source = "./m" }', **files})
    assert repository.findings() == [("warning", "unschedulable", COREDNS)]
    assert {(kind, is_open) for kind, _, is_open in unread(repository)} == {("module", True)}


@pytest.mark.parametrize("source", ["x = = =", pool("[]", 'node_count = "many"')])
def test_a_folder_that_cannot_be_evaluated_does_not_stop_the_others(repository, source):
    repository.write({"bad/main.tf": source, "good/main.tf": cluster()})
    assert list(repository.pools()) == ["c-main"]
    assert unread(repository) == [("module", "bad/main.tf", True)]


def test_a_module_that_is_not_in_the_input_may_add_pools(repository):
    repository.write({"main.tf": cluster() + 'module "more" { source = "example/pools/digitalocean" }'})
    assert repository.findings() == [("warning", "unschedulable", COREDNS)]
    assert [each.object for each in repository.cluster().unread] == ["module.more"]
    repository.write({"taintwise.json": policy(cluster={"complete": True})})
    assert repository.findings() == [("error", "unschedulable", COREDNS)]


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        ("terraform-aws-modules/vpc/aws", "error"),
        ("terraform-aws-modules/iam/aws//modules/iam-role-for-service-accounts-eks", "error"),
        ("terraform-google-modules/network/google", "error"),
        ("Azure/avm-res-network-virtualnetwork/azurerm", "error"),
        ("git::https://example.com/modules.git//aws/vpc?ref=v1", "warning"),
        ("lablabs/eks-external-dns/aws", "warning"),
        ("example/vpc-cni/aws", "warning"),
        ("example/tunnel/cloudflare", "warning"),
        ("./modules/dns", "warning"),
        ("terraform-aws-modules/eks/aws//modules/node_groups", "warning"),
        ("git::https://example.com/modules.git//aws/vpc-and-eks?ref=v1", "warning"),
        ("git::https://example.com/network/modules.git//platform", "warning"),
        ("terraform-aws-modules/autoscaling/aws", "warning"),
    ],
)
def test_a_module_that_is_known_to_define_no_nodes_does_not_soften_an_error(repository, source, severity):
    repository.write({"main.tf": cluster() + f'module "m" {{ source = "{source}" }}'})
    assert repository.findings() == [(severity, "unschedulable", COREDNS)]


@pytest.mark.parametrize(
    ("kind", "body", "is_unread"),
    [
        ("linode_lke_cluster", "", True),
        ("scaleway_k8s_pool", "", True),
        ("oci_containerengine_node_pool", "", True),
        ("azapi_resource", 'type = "Microsoft.ContainerService/managedClusters/agentPools@2025-01-01"', True),
        ("azapi_resource", 'type = "Microsoft.Network/virtualNetworks@2025-01-01"', False),
        ("google_compute_node_group", "", False),
    ],
)
def test_a_pool_of_a_provider_with_no_reader_is_unread(repository, kind, body, is_unread):
    repository.write({"main.tf": cluster() + f'resource "{kind}" "x" {{ {body} }}'})
    assert unread(repository) == [("pool", "main.tf", True)] * is_unread


def test_an_unknown_pool_silences_the_finding_but_is_listed(repository):
    repository.write({"main.tf": PRELUDE + cluster() + pool("var.unset"), "web.json": web()})
    assert repository.findings() == []
    assert "The taints of pool p (" in repository.assumed()
    assert unread(repository) == [("pool", "main.tf", True)]


@pytest.mark.parametrize(
    ("line", "cause"), [("a = <<-EOT \ntext\nEOT", "ends with a space"), ("a =\xa01", "no-break space")]
)
def test_a_syntax_error_that_cannot_be_seen_is_named(repository, line, cause):
    error = repository.write({"main.tf": f"locals {{\n{line}\n}}"}).error()
    assert error.startswith("main.tf:2: ")
    assert cause in error


def test_what_terraform_installs_is_listed_as_unread(repository):
    repository.write({"main.tf": cluster() + 'resource "helm_release" "ingress" { chart = "nginx" }'})
    repository.write({"web.tf": 'resource "kustomization_resource" "web" { count = 2 }'})
    assert sorted(each.kind for each in repository.cluster().unread) == ["release", "template"]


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


def test_pools_of_one_name_in_two_clusters_of_one_file_are_both_counted(repository):
    autopilot = 'resource "google_container_cluster" "NAME" {\n name = "NAME"\n enable_autopilot = true\n}\n'
    repository.write({"main.tf": autopilot.replace("NAME", "jobs") + autopilot.replace("NAME", "sftp")})
    assert repository.check().pools == 2
