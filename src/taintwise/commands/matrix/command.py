"""The entry function of `matrix`."""

from msgspec.structs import replace

from taintwise.commands.common.scope import Scope
from taintwise.commands.matrix.table import Matrix, tabulate
from taintwise.model.cluster import Cluster, Inventory
from taintwise.model.errors import InputError
from taintwise.model.unread import unread_error_suffix


def matrix(
    inventory: Inventory, *, namespace: str | None = None, selector: str | None = None, cluster_name: str = ""
) -> Matrix:
    """Return the pools that each workload may run on, as one table for each cluster.

    `cluster_name` chooses one cluster, and `namespace` and `selector` choose the workloads.
    Raise InputError if a file was broken, or if there would be no table.
    """
    if inventory.errors:
        raise inventory.errors[0]
    if cluster_name:
        inventory = replace(inventory, clusters=(inventory.single(cluster_name),))
    result = tabulate(inventory, Scope.parse(namespace, selector))
    if result.tables:
        return result
    if not any(_has_nodes_or_pools(cluster) for cluster in inventory.clusters):
        raise InputError(
            "nothing to show: the input has no nodes or pools; add their files with -f, or the live cluster with "
            "--cluster" + unread_error_suffix(inventory.unread)
        )
    narrowed = ""
    if namespace:
        narrowed += f" in namespace {namespace}"
    if selector:
        narrowed += f" that match the selector {selector}"
    raise InputError(f"nothing to show: the input has no workloads{narrowed}{unread_error_suffix(inventory.unread)}")


def _has_nodes_or_pools(cluster: Cluster) -> bool:
    return bool(cluster.nodes) or any(pool.can_have_nodes for pool in cluster.pools)
