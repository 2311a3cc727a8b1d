"""`init`: draft a first policy for a repository, with the clusters that the repository seems to hold."""

import shlex
from collections.abc import Sequence
from os import fspath
from pathlib import Path

import msgspec

from taintwise.formats.files import is_folder
from taintwise.formats.safe_text import safe_to_show
from taintwise.formats.writing import to_yaml
from taintwise.model.errors import InputError
from taintwise.model.policy import POLICY_VERSION
from taintwise.model.text import encodable, join_words, plural
from taintwise.sources.cluster_entries import ClusterEntries, draft_entries
from taintwise.sources.load import PathName


def find_clusters(folder: PathName = ".", *, exclude: Sequence[str] = ()) -> ClusterEntries:
    """Guess a repository's clusters from the names of its folders and files. The paths start at `folder`.

    Raises InputError if `folder` is not a folder.
    """
    if not is_folder(folder):
        raise InputError(f"{fspath(folder)} is not a folder")
    return draft_entries(Path(folder), exclude)


_GUESSED_CLUSTERS_COMMENT = """\
# taintwise guessed these clusters from the names of folders and files. Correct any entry that is wrong.
# Each cluster is checked separately: the workloads in its paths are checked against the pools in its paths.
# To pass values files to a cluster's Helm charts, add `values` to the cluster's entry.
"""
_NO_CLUSTERS_COMMENT = """\
# taintwise found no separate clusters, so all inputs are checked as one cluster. To separate clusters, write:
# clusters:
# - {name: prod, paths: [infra, apps/prod], varFiles: [infra/prod.tfvars], values: []}
"""
_POSSIBLE_PATHS_COMMENT = """\
# taintwise cannot tell which clusters run the `possiblePaths`. A problem in only some clusters is therefore a warning.
# Move each such path to the `paths` of the clusters that run it, and remove it from the other clusters.
"""
_POOLS_COMMENT = """\
# No node pools were found for {subject}, so taintwise cannot check where workloads may run.
# List all the pools, or let `taintwise snapshot --pools` write them from a running cluster:
# cluster:
#   pools:
#   - name: general
#   - name: gpu
#     labels: {{pool: gpu}}
#     taints: [{{key: nvidia.com/gpu, value: present, effect: NoSchedule}}]
"""
_POOLS_OF_ONE_CLUSTER_COMMENT = (
    "# If the clusters have different pools, put `pools` in each entry of `clusters` instead.\n"
)


def policy_draft(discovery: ClusterEntries, exclude: Sequence[str]) -> str:
    """Return the text of a taintwise.yaml for the discovered clusters, with comments on what to correct.

    Raises InputError if a cluster needs a path that is not UTF-8, because YAML cannot hold such a path.
    """
    header: dict[str, object] = {"apiVersion": POLICY_VERSION, "kind": "Policy"}
    if exclude:
        header["exclude"] = exclude
    text = to_yaml(header)

    entries = []
    for cluster in discovery.clusters:
        for path in (*cluster.paths, *cluster.possible_paths, *cluster.values, *cluster.var_files):
            if encodable(path) != path:
                raise InputError(
                    f"a policy cannot name {path}, because that name is not UTF-8. Rename the path, or use --exclude"
                )
        entries.append({key: value for key, value in msgspec.to_builtins(cluster).items() if value})
    if entries:
        text += _GUESSED_CLUSTERS_COMMENT + to_yaml({"clusters": entries})
    else:
        text += _NO_CLUSTERS_COMMENT
    if any(cluster.possible_paths for cluster in discovery.clusters):
        text += _POSSIBLE_PATHS_COMMENT
    if discovery.without_pools:
        text += _POOLS_COMMENT.format(subject=safe_to_show(join_words(discovery.without_pools, most=8)))
        if entries:
            text += _POOLS_OF_ONE_CLUSTER_COMMENT
    return text


def written_text(discovery: ClusterEntries, policy_file: str, folder: str) -> str:
    """Return the message that `init` prints after it has written the policy file, with the next command to run."""
    names = [cluster.name for cluster in discovery.clusters]
    clusters = f"{plural(len(names), 'cluster')}: {join_words(names, most=8)}" if names else "no separate clusters"
    next_command = f"taintwise check {shlex.quote(folder)}"
    return safe_to_show(f"Wrote {policy_file}, with {clusters}. Review the file, and then run: {next_command}") + "\n"
