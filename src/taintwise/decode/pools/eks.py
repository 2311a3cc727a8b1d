"""The labels, pools and add-ons that EKS provides. The eksctl and Terraform readers share these rules."""

from taintwise.catalog.providers import COMPUTE_TYPE_LABEL, FARGATE
from taintwise.catalog.taints import CRITICAL_ADDONS_KEY
from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_unknown_cause
from taintwise.decode.pools.karpenter import make_auto_mode_pool
from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import ARCH_LABEL
from taintwise.model.pools import PodSelector
from taintwise.model.taints import NO_SCHEDULE, Taint

AUTO_MODE_POOLS = ("general-purpose", "system")


def label_managed_group(builder: PoolBuilder, name: str, capacity_type: str) -> None:
    """Add the labels of a managed node group. An empty name or capacity type means unknown."""
    builder.set_label("eks.amazonaws.com/nodegroup", name)
    builder.set_label("eks.amazonaws.com/nodegroup-image")
    builder.set_label("eks.amazonaws.com/capacityType", capacity_type)


def fargate_profile(name: str, field: Field, selector_list: Field, selectors: list[Field]) -> PoolBuilder:
    """Return a pool for a Fargate profile. `selectors` are the entries of the field `selector_list`.

    Fargate runs exactly the pods that a profile selects, whatever those pods tolerate.
    """
    builder = PoolBuilder(name, field, "FargateProfile")
    builder.runs_daemons = False
    builder.set_label(COMPUTE_TYPE_LABEL, FARGATE)
    builder.set_label(ARCH_LABEL, "amd64")
    builder.set_size(0, None)
    parts = [selector_list]
    for selector in selectors:
        parts += [selector["namespace"], *selector["labels"].descendants()]
    if cause := first_unknown_cause(parts):
        builder.mark_all_unknown(cause)
    else:
        builder.pod_selectors = tuple(map(_pod_selector, selectors))
    return builder


def _pod_selector(field: Field) -> PodSelector:
    """Read one selector of a Fargate profile: a namespace and the labels that a pod must have."""
    labels = {key: value.text() for key, value in field["labels"].members().items()}
    return PodSelector(field["namespace"].text(), FrozenMap(labels))


def set_default_addons(cluster: ClusterDefinition, are_installed: bool | None) -> None:
    """Record whether EKS installs its default add-ons. None means unknown.

    Without the default add-ons, a cluster has CoreDNS only if the definition asks for CoreDNS.
    """
    if are_installed is None:
        cluster.patched_addons.add("coredns")
    elif not are_installed:
        cluster.disabled_addons.add("coredns")


def add_auto_mode(
    cluster: ClusterDefinition, enabled: Field, pools: Field, default_pools: tuple[str, ...] = ()
) -> None:
    """Add the built-in pools of EKS Auto Mode, if Auto Mode is enabled.

    Auto Mode nodes run their own DNS, so the cluster has no CoreDNS unless the definition asks for that add-on.
    """
    cause = enabled.unknown_cause
    if not cause and enabled.flag():
        cause = pools.unknown_cause
    if cause:
        cluster.gaps.append(f"the Auto Mode pools of {cluster.name} ({enabled.where}) are not known: {cause}")
    if not enabled.flag():
        return
    cluster.disabled_addons.add("coredns")
    names = default_pools if pools.value is None else [item.text() for item in pools.items()]
    for name in names:
        builder = PoolBuilder(name or "auto-mode", pools if pools.value else enabled)
        make_auto_mode_pool(builder, ("amd64",) if name == "general-purpose" else ("amd64", "arm64"))
        if name == "system":
            builder.taints.add_provider_taint(Taint(CRITICAL_ADDONS_KEY, "", NO_SCHEDULE))
        elif name != "general-purpose":
            builder.mark_all_unknown(f"the built-in pools are {' and '.join(AUTO_MODE_POOLS)}; use one of these names")
        cluster.pools.append(builder)
