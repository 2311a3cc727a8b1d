"""Decides whether a git source of Flux, Argo CD or helmfile means the files that are being checked."""

import re

from taintwise.formats.git import WorkTree
from taintwise.formats.remembered import remembered
from taintwise.sources.cache.downloads import GitRevision

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
# For example `v2`, `1.4.0`, `shop-1.4.0`, and the ranges `1.x`, `*` and `>=1.0`.
_VERSION_OR_RANGE = re.compile(r"^v?\d+$|\d\.[\dxX]|[*^~<>=]")
_RANGE = re.compile(r"[*^~<>=|]| - |^v?\d+(?:\.\d+)?\.[xX](?:\.[xX])?$")
_ADDRESS = re.compile(r"(?:[\w+]+://(?:[^/]*@)?([^/:]*)(?::\d+(?=/))?|(?:[^/:]*@)?([^/:]*))[/:]*(.*)", re.DOTALL)
# Azure DevOps and Bitbucket Server put these in only one of a repository's SSH and HTTPS addresses.
_FILLER_STEPS = frozenset({"", "v3", "_git", "scm"})


def looks_fixed(revision: str) -> bool:
    """Return whether the revision is written like a tag, a range of tags or a commit."""
    if revision.startswith("refs/"):
        return not revision.startswith("refs/heads/")
    return bool(_COMMIT.fullmatch(revision) or _VERSION_OR_RANGE.search(revision))


def argo_revision(url: str, revision: str) -> GitRevision:
    """Return the source for one of Argo CD's revisions, which is a range of tags if it is written like `1.x`."""
    return GitRevision(url, revision or "HEAD", is_range=_RANGE.search(revision) is not None)


@remembered
def is_fixed(revision: str, work_tree: WorkTree) -> bool:
    """Return whether the revision is a tag or a commit, which a change to the working folder does not reach.

    Argo CD writes branches and tags alike. The local refs decide, but a CI checkout has few of them.
    """
    if work_tree.has_ref(f"refs/tags/{revision}"):
        return True
    if work_tree.has_ref(f"refs/heads/{revision}") or work_tree.has_ref(f"refs/remotes/origin/{revision}"):
        return False
    return looks_fixed(revision)


def repository_name(url: str) -> str:
    """Return `fleet` for `https://github.com/shop/fleet.git`."""
    return _host_and_path(url)[1].rpartition("/")[2]


def is_same_repository(url: str, remote: str) -> bool:
    """Return whether two addresses have the same host, owner and name. SSH and HTTPS addresses compare equal."""
    host, path = _host_and_path(url)
    remote_host, remote_path = _host_and_path(remote)
    # A remote may use an alias from ~/.ssh/config, such as `work` or `github.com-work`.
    is_alias = "." not in remote_host or remote_host.startswith(f"{host}-")
    return path == remote_path and (host == remote_host or is_alias)


def _host_and_path(url: str) -> tuple[str, str]:
    """Return `("github.com", "shop/fleet")` for `git@github.com:shop/fleet.git` and for its HTTPS form."""
    match = _ADDRESS.match(url.lower().rstrip("/").removesuffix(".git"))
    assert match is not None  # every part of the pattern may be empty
    host = re.sub(r"^(?:ssh|altssh|www)\.", "", match[1] or match[2] or "")
    return host, "/".join(step for step in match[3].split("/") if step not in _FILLER_STEPS)
