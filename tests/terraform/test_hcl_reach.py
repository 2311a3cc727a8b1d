"""What the evaluator reads, how far it goes, and what it hands to the readers of releases."""

import subprocess

import pytest

from support.terraform import first_value, release
from taintwise.formats.boundary import Boundary
from taintwise.model.unread import UnreadError
from taintwise.sources.revisions import copy_of_revision
from taintwise.terraform import RemoteModule, Settings, expressions, module_documents, var_file_choices


def chain(first, step, length):
    steps = "".join(f"a{at + 1} = {step.replace('@', f'local.a{at}')}\n" for at in range(length))
    return release(f"length(jsonencode(local.a{length}))", f"locals {{\na0 = {first}\n{steps}}}")


RUNAWAYS = {
    "a list that doubles": (chain("[1]", "[@, @]", 40), "too large"),
    "a string that doubles": (chain('"x"', '"${@}${@}"', 40), "too large|steps"),
    "a number that squares": (chain("3", "@ * @", 40), "too large"),
    "a long chain": (chain("1", "@", 3000), "too deeply"),
    "a long sum": (release("+".join("1" * 20_000)), "too deeply"),
    "a cycle": (release("local.a", "locals {\na = local.b\nb = local.a\n}"), "refers to itself"),
    "a product": (release("setproduct(range(1000), range(1000), range(1000))"), "too large"),
    "an indent": (release('indent(1e12, "a\\nb")'), "too large"),
    "a template that includes itself": (release('templatefile("self.tftpl", {})'), "too deeply"),
}


@pytest.mark.parametrize(("source", "causes"), RUNAWAYS.values(), ids=RUNAWAYS)
def test_a_value_that_runs_away_is_unknown(repository, source, causes):
    repository.write({"main.tf": source, "self.tftpl": 'a${templatefile("self.tftpl", {})}'})
    assert any(cause in first_value(repository.folder) for cause in causes.split("|"))


def test_a_pattern_that_would_backtrack_is_matched_in_linear_time(repository):
    repository.write({"main.tf": release(f'can(regex("^(a+)+$", "{"a" * 200}b"))')})
    assert first_value(repository.folder) is False


@pytest.mark.parametrize(
    "files",
    [
        {"main.tf": release("[for a in range(999) : [for b in range(999) : 1 if [for c in range(999) : 1] == []]]")},
        {f"{'m/' * at}main.tf": 'module "m" {\nsource = "./m"\ncount = 100\n}' for at in range(9)},
    ],
)
def test_a_module_that_takes_too_many_steps_is_unread(repository, monkeypatch, files):
    monkeypatch.setattr(expressions, "MAX_STEPS", 50_000)
    assert any("takes more than 1,000,000 steps" in each.reason for each in repository.write(files).cluster().unread)


def test_a_count_past_the_limit_is_not_expanded(repository):
    repository.write({"main.tf": 'resource "aws_eks_node_group" "p" { count = 1e9 }'})
    assert "more than 5,000 instances" in repository.pools()["p"].unknown_taints


def test_what_nothing_needs_is_not_evaluated(repository, monkeypatch):
    monkeypatch.setattr(expressions, "MAX_STEPS", 500)
    costly = "[for each in range(999) : each + 1]"
    more = f'locals {{ unused = {costly} }}\nresource "aws_vpc" "v" {{\nname = "v"\ntags = {costly}\n}}'
    assert first_value(repository.write({"main.tf": release("aws_vpc.v.name", more)}).folder) == "v"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('a = "b\n', 1, "this string is not closed"),
        ("\nblock {\n  a = 1\n", 2, "this block is not closed"),
        ("a = <<EOT\nb\n", 1, "no closing line EOT"),
        ("a = 1\na = 2", 2, "a is set twice"),
        ('a = "C:\\Users"', 1, "invalid escape"),
        ("# a\ra = 1\rb = 2\r", 1, "expected the end of the line"),
        ("a = 'b'", 1, "expected a value"),
        ('\na = "%{ if true }"', 2, "endif } is missing"),
        ("/* a\nb = 1", 1, "expected a name"),
        ("a = 1\n<<<<<<< HEAD\n", 2, "expected a name"),
        ("a = " + "[" * 5000, 1, "nested too deeply"),
        ("# a\n" * 2**20 + "a = 1", 1, "larger than 4 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_syntax_error_has_its_line_and_cause(tmp_path, text, line, cause):
    (tmp_path / "main.tf").write_text(text)
    with pytest.raises(UnreadError, match=cause) as raised:
        module_documents(tmp_path)
    assert raised.value.line == line


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = release('yamldecode(<<-EOT\n    a: "é ${1}"\n    EOT\n)', "# é")
    (tmp_path / "main.tf").write_text(text, encoding=encoding, newline=newline)
    assert first_value(tmp_path) == {"a": "é 1"}


@pytest.mark.parametrize(
    "call", ['file("../secret")', 'file("link")', 'templatefile("../secret", {})', 'fileexists("../secret")']
)
def test_a_function_reads_nothing_outside_the_boundary(repository, call):
    root = repository.write({"secret": "text", "root/main.tf": release(call)}).folder / "root"
    (root / "link").symlink_to("../secret")
    assert "outside the repository" in first_value(root)
    assert first_value(root, boundary=Boundary(repository.folder)) in ("text", True)
    assert "is excluded" in first_value(
        root, boundary=Boundary(repository.folder), is_excluded=lambda path: not path.suffix
    )


def test_a_local_module_must_be_in_the_same_repository(repository):
    call = 'module "m" { source = "../modules/m" }'
    root = repository.write({"prod/main.tf": call, "modules/m/main.tf": release('file("${path.module}/a")')}).folder
    (root / "modules/m/a").write_text("text")
    (document,) = module_documents(root / "prod")
    assert "outside the repository" in document.data["unread"].reason
    (root / ".git").mkdir()
    assert first_value(root / "prod") == "text"


def test_a_remote_module_that_matters_is_looked_for_in_the_cache(repository):
    sources = ["example/pools/aws//sub", "terraform-aws-modules/vpc/aws", "terraform-aws-modules/eks/aws", "./near"]
    calls = "".join(f'module "m{at}" {{\nsource = "{each}"\nversion = "1.0"\n}}\n' for at, each in enumerate(sources))
    calls = calls.replace('version = "1.0"', 'version = "20.0"')
    cached = release(1, 'module "more" { source = "example/more/aws" }')
    root = repository.write({"root/main.tf": calls, "root/near/main.tf": "", "cache/sub/main.tf": cached}).folder
    asked = []

    def find_module(module):
        asked.append(module)
        return root / "cache" if module.package == "example/pools/aws" else None

    assert first_value(root / "root", find_module=find_module) == 1
    assert asked == [RemoteModule(sources[0], "20.0"), RemoteModule("example/more/aws")]


def test_the_var_files_to_choose_from_are_those_that_set_its_variables(repository):
    names = ["prod.tfvars", "envs/dev/terraform.tfvars", "terraform.tfvars", "a.auto.tfvars", "other/own.tfvars"]
    files = {"main.tf": 'variable "a" {}', "other/main.tf": "", "backend.tfvars": "bucket = 1"}
    root = repository.write(files | dict.fromkeys(names, "a = 1")).folder
    assert var_file_choices(root) == [root / name for name in names[:2]]


VALUES = "name: ${name}\n%{ if true ~}\ntolerations:\n%{ endif ~}\n- key: a\n  value: x-${name}\n"


@pytest.mark.parametrize(
    ("value", "file", "line"),
    [
        ('templatefile("values.tftpl", { name = var.unset })', "values.tftpl", 5),
        ('yamlencode({\nname = var.unset\ntolerations = [{\nkey = "a", value = "x-${var.unset}" }]\n})', "main.tf", 5),
        ("<<-EOT\n" + VALUES.replace("{name}", "{var.unset}") + "EOT\n", "main.tf", 7),
    ],
)
def test_a_string_of_yaml_keeps_its_lines_and_its_known_values(repository, value, file, line):
    repository.write({"main.tf": release(value, 'variable "unset" {}'), "values.tftpl": VALUES})
    (document,) = module_documents(repository.folder)
    (values,) = document.origin.locator.decoded(("values", 0))
    assert values.data == {"name": None, "tolerations": [{"key": "a", "value": None}]}
    unknowns = [
        bool(values.origin.locator.unknown_cause(("tolerations", 0, key))) for key in ("key", "value", "effect")
    ]
    assert unknowns == [False, True, False]
    location = values.origin.locate(("tolerations", 0, "key"))
    assert (location.file, location.line) == (str(repository.folder / file), line)


def test_a_revision_s_root_module_reaches_the_modules_of_that_revision(repository, monkeypatch):
    call = 'module "m" { source = "../modules/m" }'
    monkeypatch.chdir(repository.write({"prod/main.tf": call, "modules/m/main.tf": release(1)}).folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Add"]):
        subprocess.run(["git", *arguments], capture_output=True, check=True)
    with copy_of_revision("HEAD:prod") as tree:
        assert first_value(tree.path) == 1


def test_a_folder_of_variables_nearby_gives_the_files_that_are_for_this_module(repository):
    files = {"stacks/eks/main.tf": 'variable "a" {}', "envs/dev/main.tf": "", "envs/dev/own.tfvars": "a = 1"}
    files |= {
        "vars/prod/common.tfvars": "a = 1",
        "vars/prod/eks.tfvars": "a = 1\nb = 1",
        "vars/prod/rds.tfvars": "a = 1\nb = 1",
    }
    root = repository.write(files).folder
    assert var_file_choices(root / "stacks/eks") == []
    found = var_file_choices(root / "stacks/eks", Settings(Boundary(root)))
    assert found == [root / "vars/prod/common.tfvars", root / "vars/prod/eks.tfvars"]


@pytest.mark.parametrize(
    ("installed", "constraint", "is_used"),
    [
        ("1.2.3", "", True),
        ("1.2.3", "1.2.3", True),
        ("1.2.30", "1.2.3", False),
        ("2.4.0", "~> 2.1", True),
        ("2.0.0", "~> 2.1", False),
        ("20.1.0", "~> 2.1", False),
        ("4.0.0", ">= 5", False),
        ("5.1.0", ">= 5, < 6", True),
    ],
)
def test_an_installed_module_is_read_only_if_its_version_is_still_wanted(repository, installed, constraint, is_used):
    entry = {"Key": "m", "Source": "registry.terraform.io/a/pools/aws", "Version": installed, "Dir": ".terraform/m"}
    call = f'module "m" {{\nsource = "a/pools/aws"\nversion = "{constraint}"\n}}'
    repository.write({"main.tf": call, ".terraform/m/main.tf": release(1)})
    repository.write({".terraform/modules/modules.json": {"Modules": [entry]}})
    assert [each.kind for each in module_documents(repository.folder)] == ["helm_release" if is_used else "module"]
