"""Merge several teams' policies into one.

Unlike with policy files, the order decides nothing. Lists of rules are joined, and the strictest limit wins. Where
there is no strictest value, the two policies *clash* and cannot both run.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import fields, replace

from taintwise.model.policy import ClusterSettings, Policy
from taintwise.model.policy_nodes import Evict, Limits
from taintwise.model.units import IntOrPercent
from taintwise.reconcile.conflicts import conflicts

_JOINED = ("custom_resources", "roles", "ignore", "gates", "problems", "inject", "restrict")


def merged(policies: Mapping[str, Policy]) -> Policy:
    """Merge the policies, given by name. Settings about a repository's files are left out.

    The caller must make sure that no two policies clash. This function does not check that.
    """
    joined: dict[str, Any] = dict.fromkeys(_JOINED, ())
    settings: dict[str, Any] = {}
    startup_taints: list[str] = []
    for policy in policies.values():
        for section in _JOINED:
            joined[section] += tuple(getattr(policy, section))
        settings.update(_stated_settings(policy.cluster))
        startup_taints.extend(policy.cluster.startup_taints)
    return Policy(
        cluster=ClusterSettings(**settings, startup_taints=tuple(dict.fromkeys(startup_taints))),
        evict=_evict(policies),
        limits=_limits(policies),
        paused=any(policy.paused for policy in policies.values()),
        **joined,
    )


def restraints(policy: Policy) -> Policy:
    """Return only the policy's `limits` and `paused`. Those only hold disruption back, so they clash with nothing."""
    return Policy(limits=policy.limits, paused=policy.paused)


@lru_cache(maxsize=16384)
def clash(one: Policy, other: Policy) -> str:
    """Return the first reason why the two policies cannot both run, or an empty string if they can."""
    return next(_clashes(one, other), "")


def _clashes(one: Policy, other: Policy) -> Iterator[str]:
    """Yield each reason why the two policies cannot both run."""
    for kind, rules, other_rules in (("gate", one.gates, other.gates), ("problem", one.problems, other.problems)):
        for name in sorted({rule.name for rule in rules} & {rule.name for rule in other_rules}):
            yield f"Both policies have a {kind} named {name}."
    stated = _stated_settings(one.cluster).keys() & _stated_settings(other.cluster).keys()
    for field in fields(ClusterSettings):
        if field.name in stated and getattr(one.cluster, field.name) != getattr(other.cluster, field.name):
            yield f"The policies have different values for cluster.{field.encode_name}."
    if one.evict and other.evict and replace(one.evict, taints=()) != replace(other.evict, taints=()):
        yield "The policies have different `evict` settings. Only `evict.taints` may differ."

    # Report only the conflicts that merging creates. Some conflicts depend on the rules' order, so try both orders.
    existing = {conflict.message for conflict in (*conflicts(one), *conflicts(other))}
    for first, second in ((one, other), (other, one)):
        for conflict in conflicts(merged({"a": first, "b": second})):
            if conflict.message not in existing:
                yield conflict.message


def _stated_settings(settings: ClusterSettings) -> dict[str, Any]:
    """Return the `cluster` settings that differ from their default, except the startup taints, which are joined."""
    defaults = ClusterSettings()
    keys = (key for key in settings.__struct_fields__ if key != "startup_taints")
    return {key: getattr(settings, key) for key in keys if getattr(settings, key) != getattr(defaults, key)}


def _stated_shares(limits: Limits) -> dict[str, IntOrPercent]:
    """Return the numeric limits that the policy writes out, by field name."""
    defaults = Limits()
    stated = {}
    for key in limits.__struct_fields__:
        limit = getattr(limits, key)
        # Compare by identity, because a limit that is written out counts even if it equals the default.
        if isinstance(limit, IntOrPercent) and limit is not getattr(defaults, key):
            stated[key] = limit
    return stated


def _limits(policies: Mapping[str, Policy]) -> Limits:
    """Merge the limits: the strictest number wins, and every policy's maintenance windows must be open."""
    strictest: dict[str, IntOrPercent] = {}
    windows = []
    for name, policy in policies.items():
        for key, limit in _stated_shares(policy.limits).items():
            strictest[key] = strictest[key].stricter(limit) if key in strictest else limit
        for window in policy.limits.windows:
            windows.append(replace(window, group=f"{name}/{window.group}".rstrip("/")))
    return Limits(**strictest, windows=tuple(windows))


def _evict(policies: Mapping[str, Policy]) -> Evict | None:
    """Merge the `evict` sections, which may differ only in their taints."""
    evicts = [policy.evict for policy in policies.values() if policy.evict]
    if not evicts:
        return None
    taints: list[str] = []
    for evict in evicts:
        taints.extend(evict.taints)
    # One team's `ignoreLimits` must not switch off the limits that another team has set.
    other_limits = [policy.limits for policy in policies.values() if not policy.evict]
    others_set_limits = any(limits.windows or _stated_shares(limits) for limits in other_limits)
    return replace(
        evicts[0],
        taints=tuple(dict.fromkeys(taints)),
        ignore_limits=evicts[0].ignore_limits and not others_set_limits,
    )
