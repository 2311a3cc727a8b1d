"""The Python entry point of `taintwise fix`."""

from collections.abc import Sequence

from taintwise.commands.common.scope import Scope
from taintwise.commands.fix.engine import fix_inventory
from taintwise.commands.fix.plan.draft import FixOptions
from taintwise.commands.fix.result import FixResult
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.sources.load import PathName


def fix(
    inventory: Inventory,
    *,
    write: bool = False,
    allow_pools: Sequence[str] = (),
    assume_no_other_taints: bool = False,
    toleration_seconds: int | None = None,
    namespace: str | None = None,
    selector: str | None = None,
    values: Sequence[PathName] = (),
    set_values: Sequence[str] = (),
) -> FixResult:
    """Plan the smallest safe change that clears each warning and error. This never writes to a cluster.

    Args:
        inventory: The input, as `load` returns it.
        write: Save the edited files. By default the edits are only returned.
        allow_pools: Dedicated node pools that a workload may be given tolerations for, if taints keep it out.
        assume_no_other_taints: Trust that the cluster has no node pool with a taint that the input does not show.
        toleration_seconds: How long a pod stays on a failed node. Narrowed tolerations get this timeout, and so does
            each workload that has the note `implicit-eviction-timeout`.
        namespace: Fix only the workloads in this namespace.
        selector: Fix only the workloads that match this label selector, such as `app=web`.
        values: Has no effect. A chart's workloads remember the values that `load` was given.
        set_values: Has no effect, for the same reason.

    Raises:
        InputError: An input file is broken. That file may define the nodes that a fix depends on.
    """
    if toleration_seconds is not None and not 0 <= toleration_seconds < 2**63:
        raise InputError(f"--toleration-seconds must be 0 or more and fit in 64 bits, but is {toleration_seconds}")
    options = FixOptions(
        allow_pools=tuple(allow_pools),
        assume_no_other_taints=assume_no_other_taints,
        toleration_seconds=toleration_seconds,
    )
    return fix_inventory(inventory, Scope.parse(namespace, selector), options, write)
