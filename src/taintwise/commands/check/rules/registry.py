"""Lists every rule, in the order of the rule reference."""

from taintwise.commands.check.rules import (
    agent_gap,
    autoscaler_mismatch,
    blocks_bootstrap,
    blocks_drain,
    detached_pod,
    eviction_loop,
    forbidden_toleration,
    ignores_cordon,
    implicit_eviction_timeout,
    invalid_fields,
    invalid_policy,
    lands_on_other_os,
    lands_on_unhealthy_node,
    misdeclared_startup_taint,
    missing_agent,
    missing_toleration,
    mistaken_toleration,
    never_fails_over,
    not_pinned,
    shadowed_toleration,
    source_mistakes,
    stops_scale_up,
    stuck_deletion,
    stuck_taint,
    unschedulable,
    unused_value,
    violates_taint,
)
from taintwise.commands.check.rules.rule import Rule
from taintwise.model.errors import InputError, did_you_mean

RULES = (
    invalid_fields.INVALID_TOLERATION,
    invalid_fields.INVALID_TAINT,
    invalid_fields.UNKNOWN_FIELD,
    source_mistakes.DUPLICATE_KEY,
    mistaken_toleration.RULE,
    missing_toleration.RULE,
    shadowed_toleration.RULE,
    ignores_cordon.RULE,
    never_fails_over.RULE,
    lands_on_unhealthy_node.RULE,
    eviction_loop.RULE,
    implicit_eviction_timeout.RULE,
    unschedulable.RULE,
    agent_gap.RULE,
    violates_taint.RULE,
    blocks_bootstrap.RULE,
    misdeclared_startup_taint.RULE,
    not_pinned.RULE,
    missing_agent.RULE,
    lands_on_other_os.RULE,
    stuck_taint.RULE,
    stuck_deletion.RULE,
    autoscaler_mismatch.RULE,
    stops_scale_up.RULE,
    blocks_drain.RULE,
    detached_pod.RULE,
    unused_value.RULE,
    source_mistakes.TOLERATIONS_NOT_CONFIGURABLE,
    forbidden_toleration.RULE,
    invalid_policy.RULE,
)


def rule_named(name: str) -> Rule:
    """Return the rule with this name, or raise InputError with the most similar name."""
    for rule in RULES:
        if rule.name == name:
            return rule
    raise InputError(f"there is no rule {name}{did_you_mean(name, (rule.name for rule in RULES), count=1)}")
