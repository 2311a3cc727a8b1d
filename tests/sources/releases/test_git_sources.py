"""When a git source means the files that are being checked, and when it must be pulled."""

import os
from pathlib import Path

import pytest

from sources.releases.samples import REPOSITORY, application, causes, flux_kustomization, flux_source
from sources.releases.servers import commit, git
from support.sources import assumed, checked, stuck, write
from taintwise.sources.releases.git_sources import is_same_repository
from taintwise.sources.revisions import load_version


@pytest.fixture(autouse=True)
def _with_a_remote(_in_an_empty_repository):
    write({"apps/web.yaml": stuck()})
    commit(".", tag="stable")
    git(".", "branch", "release-1.2")
    git(".", "remote", "add", "origin", "git@git.invalid:shop/fleet.git")


def is_pulled():
    return any("not in the cache" in cause for cause in causes().values())


@pytest.mark.parametrize(
    ("revision", "expected"),
    [
        *((branch, False) for branch in ("HEAD", "main", "develop", "release-1.2", "refs/heads/v2")),
        *((fixed, True) for fixed in ("v1.2.0", "1.x", "stable", "refs/tags/old", "4f2a9c1", "a" * 40)),
    ],
)
def test_an_argo_source_at_a_tag_or_a_commit_is_not_the_working_folder(revision, expected):
    write({"shop.yaml": application(path="apps", targetRevision=revision)})
    assert is_pulled() == expected


@pytest.mark.parametrize("name", ["flux-system", "fleet"])
@pytest.mark.parametrize(
    ("url", "ref", "expected"),
    [
        (REPOSITORY, {"branch": "main"}, False),
        (REPOSITORY, {"branch": "2.0"}, False),
        (REPOSITORY, {"tag": "golden"}, True),
        (REPOSITORY, {"semver": ">=1.0.0"}, True),
        (REPOSITORY, {"branch": "main", "commit": "a" * 40}, True),
        ("https://git.invalid/stranger/fleet.git", {"branch": "main"}, True),
    ],
)
def test_a_flux_source_follows_the_same_rule(name, url, ref, expected):
    source = flux_source("GitRepository", name, "flux-system", url=url, ref=ref)
    write({"flux.yaml": [source, flux_kustomization("apps", sourceRef={"kind": "GitRepository", "name": name})]})
    assert is_pulled() == expected


def test_another_owners_repository_is_not_this_one_in_a_revision_either():
    write({"shop.yaml": application(path="apps", repoURL="https://git.invalid/stranger/fleet.git")})
    commit(".")
    assert is_pulled()
    assert ["not in the cache" in entry.cause for entry in load_version("HEAD").unread] == [True]


def test_without_a_remote_the_report_says_what_was_assumed():
    git(".", "remote", "remove", "origin")
    write({"shop.yaml": application(path="apps")})
    assert "has no git remote" in assumed(checked("."), "git-source")


@pytest.mark.parametrize(
    ("url", "remote", "expected"),
    [
        ("https://github.com/Shop/Fleet/", "git@github.com:shop/fleet.git", True),
        ("https://github.com/shop/fleet", "ssh://git@ssh.github.com:443/shop/fleet.git", True),
        ("https://github.com/shop/fleet", "https://user:a@b@github.com/shop/fleet", True),
        ("https://github.com/shop/fleet", "work:shop/fleet", True),
        ("https://dev.azure.com/shop/ops/_git/fleet", "git@ssh.dev.azure.com:v3/shop/ops/fleet", True),
        ("https://github.com/stranger/fleet", "git@github.com:shop/fleet.git", False),
        ("https://gitlab.com/shop/fleet", "git@github.com:shop/fleet.git", False),
    ],
)
def test_addresses_are_compared_by_host_owner_and_name(url, remote, expected):
    assert is_same_repository(url, remote) == expected


@pytest.mark.parametrize("release", [application(path="apps"), flux_kustomization("apps")])
def test_a_release_whose_folder_links_outside_is_listed(release):
    write({"shop.yaml": release, "../secret.yaml": stuck("secret")})
    Path("apps/link.yaml").symlink_to("../../secret.yaml")
    assert [cause for name, cause in causes().items() if name and "outside the repository" in cause]


def test_a_values_file_that_is_a_named_pipe_is_not_waited_for():
    write({"shop.yaml": application(path="web", helm={"valueFiles": ["pipe"]})})
    write({"web/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"}})
    os.mkfifo("web/pipe")
    assert "regular file" in " ".join(causes().values())
