"""`taintwise diff` as a user runs it, also on git revisions."""

import subprocess

import pytest

from commands.fix.workbench import EVERYTHING, named, pool_node, write
from controlplane import manifests as m
from support.cli import taintwise
from support.objects import policy
from taintwise.formats.writing import to_yaml
from taintwise.sources.revisions import at_same_path

GPU = pool_node("gpu", m.taint("gpu", "true"))


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "change")


@pytest.fixture
def repository(tmp_path):
    """The last commit tolerates the only pool, and the work tree does not."""
    git(tmp_path, "init")
    write(tmp_path / "nodes.yaml", GPU)
    (tmp_path / ".gitattributes").write_text("* export-ignore\n")
    write(tmp_path / "my apps" / "wéb.yaml", m.deployment("web", tolerations=[named("gpu")]))
    commit(tmp_path)
    write(tmp_path / "my apps" / "wéb.yaml", m.deployment("web"))
    return tmp_path


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [
        (".", ["HEAD", "."]),
        (".", ["HEAD:my apps/wéb.yaml", "my apps", "-f", "nodes.yaml"]),
        ("my apps", ["HEAD", ".", "-f", "../nodes.yaml"]),
        ("my apps", ["HEAD:../", ".."]),
    ],
)
def test_a_revision_is_read_without_touching_the_work_tree(repository, folder, arguments):
    status = git(repository, "status", "--porcelain")
    done = taintwise("diff", *arguments, "-o", "json", cwd=repository / folder)
    assert done.code == 1
    placements = [change for change in done.json["changes"] if change["aspect"] == "placement"]
    assert [(each["object"], each["lostPools"], each["lostNodes"]) for each in placements] == [
        ("Deployment/default/web", ["gpu"], ["gpu-1"])
    ]
    assert git(repository, "status", "--porcelain") == status


def test_each_revision_is_judged_with_its_own_policy(repository):
    write(repository / "taintwise.yaml", policy(inject=[{"match": {"name": "web"}, "tolerations": [named("gpu")]}]))
    commit(repository)
    write(repository / "taintwise.yaml", policy())
    done = taintwise("diff", "HEAD:my apps", "my apps", "-f", "nodes.yaml", cwd=repository)
    summary = "1 of 1 workload changed, 1 with a regression. 1 workload can no longer run anywhere."
    assert done.out.splitlines()[-1] == summary


@pytest.mark.parametrize(
    ("old", "error"),
    [
        ("no-such", "taintwise: no-such is not a file, a folder or a git revision"),
        ("HEAD:gone", "taintwise: the revision HEAD has no gone"),
        ("HEAD:.", "HEAD:broken.yaml:3: not YAML"),
    ],
)
def test_a_version_that_cannot_be_read_is_named_as_git_names_it(repository, old, error):
    (repository / "broken.yaml").write_text("apiVersion: v1\nkind: Node\nspec: [\n")
    commit(repository)
    done = taintwise("diff", old, "my apps", cwd=repository)
    assert (done.code, done.out) == (2, "")
    assert done.err.startswith(error)


def test_shared_nodes_may_come_through_a_pipe(repository):
    done = taintwise("diff", "my apps", "HEAD:my apps", "-f", "-", "-o", "json", cwd=repository, stdin=to_yaml(GPU))
    assert (done.code, done.json["changes"][0]["gainedPools"]) == (0, ["gpu"])


def test_a_name_stays_text_in_markdown(tmp_path):
    name = "a|b <img> [x](y) @team\n# title"
    old, new = (
        write(tmp_path / "a.yaml", m.deployment(name)),
        write(tmp_path / "b.yaml", m.deployment(name, tolerations=EVERYTHING)),
    )
    rows = [
        line for line in taintwise("diff", old, new, "-o", "markdown").out.splitlines() if "**Regression.**" in line
    ]
    assert len(rows) == 3
    assert rows[0].startswith(
        r"| Deployment default/a\|b \<img\> \[x\](y) @&#8203;team\\n\# title | drain | moves | may-return |"
    )


def test_the_clusters_of_a_repository_are_compared_one_by_one(repository):
    write(repository / "test" / "nodes.yaml", pool_node("plain"))
    clusters = [{"name": "prod", "paths": ["nodes.yaml", "my apps"]}, {"name": "test", "paths": ["test", "my apps"]}]
    write(repository / "taintwise.yaml", policy(clusters=clusters))
    git(repository, "add", "test", "taintwise.yaml")
    git(repository, "commit", "--message", "clusters")
    changes = taintwise("diff", "HEAD", ".", "-o", "json", cwd=repository).json["changes"]
    assert [(each["cluster"], each["after"]) for each in changes if each["aspect"] == "placement"] == [
        ("prod", "nowhere")
    ]
    write(repository / "taintwise.yaml", policy(clusters=[clusters[0] | {"name": "live"}, clusters[1]]))
    done = taintwise("diff", "HEAD", ".", "--fail-on-unread", cwd=repository)
    print(done.out)
    assert (done.code, "their workloads were not compared" in done.out) == (1, True)


@pytest.mark.parametrize("output", ["text", "markdown", "json"])
def test_a_pools_old_and_new_taints_are_stated_even_with_no_workload(tmp_path, output):
    for name, value in (("old.json", "nightly"), ("new.json", "hourly")):
        node = m.node("a", labels={"karpenter.sh/nodepool": "batch"}, taints=[m.taint("dedicated", value)])
        write(tmp_path / name, node)
    done = taintwise("diff", str(tmp_path / "old.json"), str(tmp_path / "new.json"), "-o", output)
    assert done.code == 0
    assert done.out.index("dedicated=nightly:NoSchedule") < done.out.index("dedicated=hourly:NoSchedule")


def test_a_revisions_policy_may_not_be_a_link_to_outside(repository, tmp_path_factory):
    (repository / "taintwise.yaml").symlink_to(write(tmp_path_factory.mktemp("outside") / "policy.yaml", policy()))
    commit(repository)
    (repository / "taintwise.yaml").unlink()
    done = taintwise("diff", "HEAD:my apps", "my apps", cwd=repository)
    assert (done.code, done.out) == (2, "")
    assert "outside the repository" in done.err


@pytest.mark.parametrize(
    ("folder", "arguments", "code"),
    [
        (".", ["HEAD", "my apps"], 1),
        (".", ["my apps/", "HEAD"], 0),
        (".", ["HEAD", "my apps/wéb.yaml"], 1),
        ("other", ["HEAD", "../my apps"], 1),
    ],
)
def test_a_revision_is_read_at_the_path_of_the_other_side(repository, folder, arguments, code):
    write(repository / "other" / "db.yaml", m.deployment("db"))
    git(repository, "add", "other")
    git(repository, "commit", "--message", "other")
    done = taintwise("diff", *arguments, "-f", str(repository / "nodes.yaml"), cwd=repository / folder)
    assert done.code == code
    assert "1 of 1 workload changed" in done.out
    assert "default/db" not in done.out


def test_a_revision_takes_the_path_of_another_revision():
    assert at_same_path("main", "HEAD:apps") == "main:apps"
    assert at_same_path("main", "HEAD") == "main"
    assert at_same_path("main:old", "HEAD:apps") == "main:old"


def test_a_revision_needs_a_path_if_the_other_side_is_outside_the_repository(repository, tmp_path_factory):
    outside = write(tmp_path_factory.mktemp("outside") / "web.yaml", m.deployment("web"))
    done = taintwise("diff", "HEAD", str(outside), cwd=repository)
    assert done.code == 2
    assert "write HEAD:PATH" in done.err


def test_nothing_to_compare_leads_to_pull_if_a_chart_is_not_pulled(tmp_path):
    source = {"repoURL": "https://charts.example.com", "chart": "web", "targetRevision": "1.0.0"}
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "web"}}
    write(tmp_path / "web.yaml", header | {"spec": {"source": source, "destination": {"namespace": "web"}}})
    done = taintwise("diff", ".", ".", cwd=tmp_path)
    assert done.code == 2
    assert "run `taintwise pull`" in done.err
    assert "use -f" not in done.err
