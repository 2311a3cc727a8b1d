"""Rules for fields that the API server rejects or drops.

- `invalid-toleration`: for example, `operator: Exists` together with a `value`.
- `invalid-taint`: for example, the effect `NO_SCHEDULE` on a Node, which needs `NoSchedule`.
- `unknown-field`: for example, `tolerationSecond` instead of `tolerationSeconds`.

The readers find some of these errors while they decode the input, and store them in the object's `faults`. This module
reports those stored errors, and also validates the decoded tolerations and taints.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from taintwise.commands.check.causes import error_cause
from taintwise.commands.check.rules.rule import Diagnostic, Rule, source_diagnostics
from taintwise.model.findings import Severity
from taintwise.model.origins import FieldError, FieldRef
from taintwise.model.taints import Toleration
from taintwise.model.text import sentence
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.scheduling.validation import InvalidField, taint_problems, toleration_problems
from taintwise.state.cluster import ClusterState

_MESSAGE_PREFIXES = {
    "invalid-toleration": "The API server refuses this toleration",
    "invalid-taint": "This taint is not valid, and will be refused",
    "unknown-field": "An unknown field is ignored, or refused under strict validation",
}


def _diagnostic(error: FieldError, pools: tuple[str, ...] = ()) -> Diagnostic:
    """Return an error whose message starts with the rule's prefix."""
    message = sentence(f"{_MESSAGE_PREFIXES[error.rule]}: {error.message}")
    return Diagnostic(Severity.ERROR, error.place, message, error.hint, pools=pools, causes=(error_cause(error),))


def _invalid_entry(rule: str, entry: FieldRef, key: str, invalid: InvalidField) -> Diagnostic:
    """Return an error for an invalid field of the taint or toleration that has this key and is written at `entry`."""
    return _diagnostic(FieldError(rule, entry.below(invalid.field), invalid.problem, invalid.hint, entry_key=key))


def _decoding_errors(
    rule: str, field_errors: Iterable[FieldError], pools: tuple[str, ...] = ()
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each stored decoding error that belongs to the rule."""
    return (_diagnostic(error, pools) for error in field_errors if error.rule == rule)


def _workload_errors(rule: str, state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield the rule's decoding errors in a workload."""
    return _decoding_errors(rule, workload.field_errors)


def _node_and_pool_errors(rule: str, state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield the rule's decoding errors in nodes and pools."""
    for node in state.initial.nodes:
        for diagnostic in _decoding_errors(rule, node.field_errors):
            yield node.ref, diagnostic
    for pool in state.cluster.pools:
        for diagnostic in _decoding_errors(rule, pool.field_errors, (pool.name,)):
            yield pool.ref, diagnostic


def _invalid_tolerations(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each reason why the API server would reject the workload's tolerations."""
    yield from _decoding_errors("invalid-toleration", workload.field_errors)
    for position, toleration in enumerate(workload.template.shape.tolerations):
        for invalid in state.cached(_validate_toleration, toleration):
            yield _invalid_entry("invalid-toleration", workload.place("tolerations", position), toleration.key, invalid)


def _validate_toleration(state: ClusterState, toleration: Toleration) -> list[InvalidField]:
    """Return the reasons why this cluster's API server would reject the toleration."""
    return list(toleration_problems(toleration, state.admission_chain.admission.comparisons))


def _helm_values_errors(rule: str, state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield the rule's errors in the Helm values of releases whose chart could not be rendered."""
    for release in state.cluster.releases:
        for written in release.unrendered:
            for diagnostic in _decoding_errors(rule, written.field_errors):
                yield release.ref, diagnostic
            if rule != "invalid-toleration":
                continue
            for position, toleration in written.tolerations.items():
                for invalid in _validate_toleration(state, toleration):
                    yield release.ref, _invalid_entry(rule, written.place.below(position), toleration.key, invalid)


def _unknown_fields(state: ClusterState) -> Iterator[tuple[Workload | ObjectRef, Diagnostic]]:
    """Yield the unknown fields in nodes, pools, Helm values and the templates of the user's own charts."""
    yield from source_diagnostics("unknown-field", state)
    yield from _node_and_pool_errors("unknown-field", state)
    yield from _helm_values_errors("unknown-field", state)


def _invalid_taints(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield the invalid taints of nodes, of pools, and in the values of charts that were not rendered."""
    for release in state.cluster.releases:
        for written in release.unrendered_taints:
            for error in written.field_errors:
                # The chart may change the text before it uses the taint, so this is only a warning.
                causes = (error_cause(error),)
                yield release.ref, Diagnostic(Severity.WARNING, error.place, error.message, error.hint, causes=causes)
    # A pool's reader has already validated its taints, in the spelling of their own source.
    yield from _node_and_pool_errors("invalid-taint", state)
    for node in state.initial.nodes:
        for position, invalid in taint_problems(node.taints):
            place = FieldRef(node.origin, ("spec", "taints", position))
            yield node.ref, _invalid_entry("invalid-taint", place, node.taints[position].key, invalid)


INVALID_TOLERATION = Rule(
    name="invalid-toleration",
    severity="error",
    summary="A toleration is not valid, so the API server would reject the workload.",
    on_workload=_invalid_tolerations,
    on_cluster=partial(_helm_values_errors, "invalid-toleration"),
)
INVALID_TAINT = Rule(
    name="invalid-taint",
    severity="error",
    summary="A taint is not valid, so the API server or the node pool's provider would reject it.",
    on_cluster=_invalid_taints,
)
UNKNOWN_FIELD = Rule(
    name="unknown-field",
    severity="error; warning in a HelmRelease, or in a template that no value uses yet",
    summary="A field of a taint or toleration is misspelled, or is at the wrong depth.",
    on_workload=partial(_workload_errors, "unknown-field"),
    on_cluster=_unknown_fields,
)
