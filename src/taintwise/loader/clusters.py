"""Completes a cluster with what its custom kinds declare: workloads, pools and the platform's add-ons."""

from taintwise.decode.custom_resources import with_custom_resources
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.policy.merge import LoadedPolicy
from taintwise.decode.pools.observed_fargate import with_fargate_profiles
from taintwise.loader.assembly import assemble
from taintwise.loader.mixing import with_mixing_noted
from taintwise.model.cluster import Cluster


def build_clusters(contents: ObjectSet, policy: LoadedPolicy, name: str = "") -> list[Cluster]:
    """The cluster that these contents make. If they define several, each one's add-ons follow as a named cluster."""
    contents = with_custom_resources(contents, policy)
    if not contents.others and not policy.policy.cluster.platform:
        return [with_mixing_noted(with_fargate_profiles(assemble(contents, policy, name)), contents.nodes, False)]
    # Imported here so that a check of plain manifests does not pay for the readers.
    from taintwise.decode.pools.clusters import complete, platform_of
    from taintwise.decode.pools.readers import read_definitions

    definitions = read_definitions(contents.others)
    clusters = complete(assemble(contents, policy, name, platform_of(definitions)), definitions)
    first, *others = map(with_fargate_profiles, clusters)
    return [with_mixing_noted(first, contents.nodes, sum(each.is_whole for each in definitions) > 1), *others]
