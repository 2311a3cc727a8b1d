"""Completes a cluster with what its custom kinds declare."""

from taintwise.inputs.assembly import assemble
from taintwise.inputs.objects.contents import Contents
from taintwise.inputs.policies import LoadedPolicy
from taintwise.model.cluster import Cluster


def build_clusters(contents: Contents, policy: LoadedPolicy, name: str = "") -> list[Cluster]:
    """The cluster that these contents make."""
    return [assemble(contents, policy, name)]
