"""Terragrunt units: their inputs beside the real terragrunt's, and the pools that the units define."""

import json
import subprocess

import pytest

from controlplane.binaries import tool
from support.pools import web
from support.terraform import first_value, release
from taintwise.terraform import Settings, module_documents
from taintwise.terraform.module_finder import ModuleFinder
from taintwise.terraform.terragrunt.configuration import Loader
from taintwise.terraform.values import to_plain

EKS = 'terraform { source = "tfr:///terraform-aws-modules/eks/aws?version=20.28.0" }\n'
LOCAL = 'terraform { source = "../../modules//pool" }\n'
POOL = """
variable "team" { default = "default" }
resource "aws_eks_cluster" "c" { name = "c" }
resource "aws_eks_node_group" "p" {
  cluster_name    = aws_eks_cluster.c.name
  node_group_name = "p"
  taint {
    key    = "team"
    value  = var.team
    effect = "NO_SCHEDULE"
  }
}
"""
PATHS = """{
  dir = get_terragrunt_dir(), original = get_original_terragrunt_dir(), text = file("name.txt")
  repo = [get_repo_root(), get_path_from_repo_root(), get_path_to_repo_root()]
  nearest = find_in_parent_folders("name.txt"), fallback = find_in_parent_folders("absent.txt", "none")
  missing = try(find_in_parent_folders("absent.txt"), "failed")
  include = [get_parent_terragrunt_dir(LABEL), path_relative_to_include(LABEL), path_relative_from_include(LABEL)]
}"""
SHAPES = ["null", '""', '"text"', "0", "false", "[]", "[1]", "{}", "{ a = [1], b = { c = 1 } }", "{ a = [2], d = 2 }"]


def include(label, path, strategy="shallow"):
    return f'include "{label}" {{\n path = {path}\n merge_strategy = "{strategy}"\n expose = true\n}}\n'


def terragrunt(unit, home, *arguments):
    # Terragrunt downloads nothing for these files. Its exporters and the version check of Terraform are turned off.
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "CHECKPOINT_DISABLE": "1", "TG_TF_PATH": tool("tofu")}
    environment |= {"TG_TELEMETRY_TRACE_EXPORTER": "none", "TG_TELEMETRY_METRIC_EXPORTER": "none"}
    command = [tool("terragrunt"), *arguments, "--non-interactive"]
    done = subprocess.run(command, cwd=unit, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def exclude(actions, condition="true", more="no_run = true"):
    return f'exclude {{\n if = {condition}\n actions = ["{actions}"]\n {more}\n}}\n'


def groups(taints):
    return f"inputs = {{ eks_managed_node_groups = {{ p = {{ taints = {taints} }} }} }}\n"


def taint(value):
    return f'[{{ key = "team", value = {value}, effect = "NO_SCHEDULE" }}]'


@pytest.mark.parametrize(
    ("first", "second"), [("shallow", "deep"), ("deep", "shallow"), ("deep", "deep"), ("no_merge", "shallow")]
)
def test_inputs_equal_those_that_terragrunt_renders(repository, first, second):
    pairs = [(parent, child) for parent in SHAPES for child in SHAPES]
    # Terragrunt refuses to append a list to a value that is not a list.
    pairs = [(parent, child) for parent, child in pairs if child[0] != "[" or parent[0] == "[" or parent == "null"]
    of_parent = "".join(f"k{number} = {parent}\n" for number, (parent, _) in enumerate(pairs))
    of_child = "".join(f"k{number} = {child}\n" for number, (_, child) in enumerate(pairs))
    unlabeled_paths, labeled_paths = PATHS.replace("LABEL", ""), PATHS.replace("LABEL", '"common"')
    files = {f"{folder}/name.txt": folder for folder in (".", "live", "live/prod/eks", "common", "values")}
    files["values/env.hcl"] = f'locals {{ stage = "prod" }}\ninputs = {unlabeled_paths}'
    files["live/root.hcl"] = f"""
        locals {{ env = read_terragrunt_config("../../../values/env.hcl") }}
        inputs = {{\n{of_parent} root = {unlabeled_paths}\n both = ["root"]\n read = local.env.inputs\n}}"""
    files["common/eks.hcl"] = f'inputs = {{\n common = {unlabeled_paths}\n both = ["common"]\n k6 = [9]\n}}'
    files["live/prod/eks/terragrunt.hcl"] = (
        include("root", 'find_in_parent_folders("root.hcl")', first)
        + include("common", '"../../../common/eks.hcl"', second)
        + f"""
        locals {{ name = "shop-${{include.root.locals.env.locals.stage}}" }}
        inputs = {{\n{of_child} name = local.name\n own = {labeled_paths}\n exposed = include.root.inputs.both
          default = read_terragrunt_config("absent.hcl", {{ a = 1 }})\n}}"""
    )
    top = repository.write(files).folder
    unit = top / "live/prod/eks"
    subprocess.run(["git", "init", "-q", top], check=True)
    rendered = terragrunt(unit, top, "render", "--json", "--no-auto-init")
    inputs = Loader(unit, ModuleFinder(unit, Settings())).load(unit / "terragrunt.hcl").merged("inputs")
    assert inputs.unknown is None
    assert to_plain(inputs) == json.loads(rendered)["inputs"]


def test_a_known_module_is_read_from_the_merged_inputs_and_shared_files_are_not_unread(repository):
    unit = include("root", "find_in_parent_folders()") + include("eks", '"../../common/eks.hcl"', "deep")
    files = {"live/terragrunt.hcl": 'inputs = { cluster_name = "shop" }', "common/eks.hcl": EKS + groups(taint('"a"'))}
    files["live/eks/terragrunt.hcl"] = unit + groups('[{ key = "b", effect = "NO_EXECUTE" }]')
    repository.write(files)
    assert repository.taints() == {"p": ["team=a:NoSchedule", "b:NoExecute"]}
    assert not repository.cluster().unread


@pytest.mark.parametrize(
    "value",
    [
        "dependency.vpc.outputs.team",
        'try(dependency.vpc.outputs.team, "a")',
        'run_cmd("touch", "ran")',
        'sops_decrypt_file("terragrunt.hcl")',
        "get_aws_account_id()",
        'get_env("TAINTWISE_UNSET", "a")',
        'get_env("TAINTWISE_TOKEN")',
        'read_terragrunt_config("../../outside.hcl", { locals = { a = "a" } }).locals.a',
        'read_terragrunt_config("terragrunt.hcl").inputs.eks_managed_node_groups',
        "local.loop",
    ],
)
def test_what_only_a_run_can_know_is_unknown(repository, monkeypatch, value):
    monkeypatch.setenv("TAINTWISE_TOKEN", "hunter2")
    repository.write({"eks/terragrunt.hcl": EKS + "locals { loop = local.loop }\n" + groups(taint(value))})
    assert repository.taints() == {"p": ["?"]}
    assert "hunter2" not in repr(repository.cluster().unread)
    assert not list(repository.folder.rglob("ran"))


@pytest.mark.parametrize(
    ("line", "more"),
    [('"max-pods" = RUN', []), ("RUN", ["?"]), ('"max-pods" = RUN\nRUN', ["?"]), ("node-taints = RUN", ["?"])],
)
def test_an_unknown_max_pods_does_not_hide_the_taints(repository, line, more):
    settings = line.replace("RUN", '${run_cmd("calculate")}')
    group = (
        f"""taints = {taint('"a"')}\n ami_type = "BOTTLEROCKET_x86_64"\n bootstrap_extra_args = <<E\n{settings}\nE"""
    )
    unit = EKS + f"inputs = {{ eks_managed_node_groups = {{ p = {{\n{group}\n}} }} }}"
    assert repository.write({"eks/terragrunt.hcl": unit}).taints() == {"p": ["team=a:NoSchedule", *more]}


def test_an_environment_variable_is_read_if_the_code_spells_its_value(repository, monkeypatch):
    monkeypatch.setenv("STAGE", "prod")
    repository.write({"eks/terragrunt.hcl": EKS + groups(taint('get_env("STAGE") == "prod" ? "a" : "b"'))})
    assert repository.taints() == {"p": ["team=a:NoSchedule"]}


@pytest.mark.parametrize("strategy", ["shallow", "deep"])
def test_an_include_that_cannot_be_read_is_reported_and_may_add_taints(repository, strategy):
    repository.write({"eks/terragrunt.hcl": include("root", '"../absent.hcl"', strategy) + EKS + groups(taint('"a"'))})
    assert repository.taints()["p"] == ["team=a:NoSchedule", "?"]  # the file may set defaults, such as user data
    assert any("absent.hcl" in entry.detail for entry in repository.cluster().unread)


def extra_arguments(setting):
    block = f'extra_arguments "v" {{\n commands = get_terraform_commands_that_need_vars()\n {setting}\n}}'
    return LOCAL.replace("{ ", "{\n").replace(" }", f"\n{block}\n}}")


@pytest.mark.parametrize(
    ("unit", "files", "expected"),
    [
        (LOCAL, {}, "team=default:NoSchedule"),
        (LOCAL + 'inputs = { team = "a" }', {}, "team=a:NoSchedule"),
        (LOCAL + 'inputs = { team = "a" }', {"live/a/terraform.tfvars": 'team = "b"'}, "team=b:NoSchedule"),
        (LOCAL + "inputs = dependency.a.outputs", {}, "?"),
        (extra_arguments('optional_var_files = ["no", "x.vars"]'), {"live/a/x.vars": 'team="x"'}, "team=x:NoSchedule"),
        (extra_arguments('arguments = ["-var", "team=x"]'), {}, "?"),
        (extra_arguments('env_vars = { TF_VAR_team = "x" }'), {}, "?"),
        (extra_arguments('arguments = ["-lock-timeout=1m"]'), {}, "team=default:NoSchedule"),
    ],
)
def test_a_local_module_is_checked_only_through_its_unit(repository, unit, files, expected):
    repository.write({"modules/pool/main.tf": POOL, "live/a/terragrunt.hcl": unit} | files)
    assert repository.taints() == {"p": [expected]}


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("", "[1]", "[1]"),
        ("type = any", "[1]", [1]),
        ("type = list(number)", "jsonencode([1])", [1]),
        ("default = 1", "null", None),
    ],
)
def test_an_input_arrives_as_it_does_in_terraform(repository, kind, given, expected):
    module = release("var.a", f'variable "a" {{ {kind} }}')
    repository.write({"main.tf": module, "terragrunt.hcl": f"inputs = {{ a = {given} }}"})
    assert first_value(repository.folder) == expected


def test_generated_code_is_part_of_the_module(repository):
    unit = f'generate "pool" {{\n path = "pool.tf"\n contents = <<E\n{POOL}\nE\n}}\ninputs = {{ team = "a" }}\n'
    assert repository.write({"main.tf": "", "terragrunt.hcl": unit}).taints() == {"p": ["team=a:NoSchedule"]}


def test_a_pulled_module_gets_the_inputs_and_the_files_of_the_unit(repository):
    files = {"cache/sub/main.tf": release('"${var.a}${file("b.txt")}"', 'variable "a" {}'), "unit/b.txt": "b"}
    files["unit/terragrunt.hcl"] = 'terraform { source = "tfr:///x/y/aws//sub?version=1.0.0" }\ninputs = { a = "a" }'
    top = repository.write(files).folder
    pulled = {("x/y/aws", "1.0.0"): top / "cache"}
    assert first_value(top / "unit", find_module=lambda module: pulled[module.package, module.version]) == "ab"


@pytest.mark.parametrize(
    ("text", "is_broken"), [("inputs = {", True), ('terraform { source = run_cmd("a") }', False), (LOCAL, False)]
)
def test_a_unit_whose_module_is_not_known_is_unread(repository, text, is_broken):
    repository.write({"other/main.tf": POOL, "live/a/terragrunt.hcl": text})
    assert [(entry.is_broken, entry.may_define_nodes) for entry in repository.cluster().unread] == [(is_broken, True)]


def test_a_line_that_gives_a_sensitive_variable_its_value_is_not_quoted(repository):
    module = release("var.a", 'variable "a" {}\nvariable "password" { sensitive = true }')
    repository.write({"main.tf": module, "terragrunt.hcl": 'inputs = { a = "a", password = "hunter2" }'})
    [document] = module_documents(repository.folder)
    location = document.origin.locator.locate(("values", 0))
    assert location.file.endswith("terragrunt.hcl")
    assert "hunter2" not in repr(location)


def test_a_var_file_sets_a_variable_whose_declaration_is_generated(repository):
    top = repository.write({"main.tf": release("var.a"), "a.tfvars": "a = 2"}).folder
    [document] = module_documents(top, [str(top / "a.tfvars")])
    assert document.data["values"] == [2]


@pytest.mark.parametrize(
    ("root", "strategy", "own", "is_applied"),
    [
        ("", "shallow", exclude("apply"), False),
        ("", "shallow", exclude("all_except_output"), False),
        ("", "shallow", exclude("plan"), True),
        ("", "shallow", exclude("all", more=""), True),
        (exclude("all"), "shallow", "", False),
        (exclude("all"), "no_merge", "", True),
        (exclude("all"), "deep", exclude("all", "false"), True),
        (exclude("all"), "deep", exclude("all", more=""), True),
    ],
)
def test_a_unit_is_checked_if_terragrunt_applies_it(repository, root, strategy, own, is_applied):
    files = {"root.hcl": root, "unit/terragrunt.hcl": include("root", '"../root.hcl"', strategy) + own}
    top = repository.write(files | {"unit/main.tf": 'output "a" { value = "was-applied" }'}).folder
    subprocess.run(["git", "init", "-q", top], check=True)
    assert ("was-applied" in terragrunt(top / "unit", top, "apply", "-auto-approve")) == is_applied
    repository.write({"unit/main.tf": POOL})
    kinds = [document.kind for document in module_documents(top / "unit")]
    assert kinds == (["aws_eks_cluster", "aws_eks_node_group"] if is_applied else ["unread"])


@pytest.mark.parametrize(
    ("root", "own", "is_checked"),
    [
        ("", "locals { off = true }\nskip = local.off", False),
        ("", 'skip = get_env("UNSET_IN_THIS_TEST", "true")', True),
        ("", exclude("all", "feature.off.value"), True),
        ("skip = true", "", True),
    ],
)
def test_a_unit_is_listed_as_unread_only_if_it_is_surely_skipped(repository, root, own, is_checked):
    unit = include("root", '"../root.hcl"') + EKS + groups(taint('"a"')) + own
    cluster = repository.write({"root.hcl": root, "unit/terragrunt.hcl": unit, "web.json": web()}).cluster()
    assert [pool.name for pool in cluster.pools] == (["p"] if is_checked else [])
    assert [entry.detail for entry in cluster.unread] == ([] if is_checked else ["the unit has skip = true"])
