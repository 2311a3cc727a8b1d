"""Rule `mistaken-toleration`: a toleration is valid, but cannot match the taint that it was written for.

For example, a pod tolerates `CriticalAddonOnly`, and the well-known taint is `CriticalAddonsOnly`. The rule needs no
nodes. If the input has nodes, `unschedulable` and `agent-gap` report what such a mistake does, so this rule then checks
only the health taints, which no healthy node has.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from taintwise.catalog.taints import CONTROL_PLANE_KEYS, TaintClass, class_of_key, exact_keys, known_taint
from taintwise.commands.check.causes import toleration_cause
from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.commands.check.toleration_users import TolerationUser, toleration_users
from taintwise.model.findings import Severity
from taintwise.model.taints import EFFECTS, EQUAL, EXISTS, NO_SCHEDULE, Taint, Toleration
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.scheduling.tolerations import matches_some, tolerates
from taintwise.state.cluster import ClusterState

_CONTROL_PLANE, _MASTER = CONTROL_PLANE_KEYS
# Real taints that look like misspellings: RKE sets the first, and early Kubernetes versions set the second.
_REAL_KEYS = ("node-role.kubernetes.io/controlplane", "node.alpha.kubernetes.io/notReady")
# Shorter words that differ by one letter are often different things, like gpu and vgpu.
_SHORTEST_MISSPELT_WORD = 6
_FEWEST_WITNESSES = 2
_NUMBER = re.compile(r"[0-9]+")
_SEPARATORS = re.compile(r"[-_./]")


def _check_cluster(state: ClusterState) -> Iterator[tuple[Workload | ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each mistaken toleration in the workloads and in the values of unrendered charts."""
    users = state.cached(toleration_users)
    sources_by_key: dict[str, set[str]] = defaultdict(set)
    for user in users:
        for toleration in user.written.values():
            sources_by_key[toleration.key].add(user.source)
    common_keys = {}
    if not state.has_nodes:
        for key, sources in sources_by_key.items():
            if len(sources) >= _FEWEST_WITNESSES:
                common_keys[key] = len(sources)
    for user in users:
        for position, toleration in user.written.items():
            mistake = (
                _misplaced_word(toleration)
                or _misspelt_known_key(state, user, toleration)
                or _wrong_known_value(state, user, toleration)
                or _misspelt_common_key(user, toleration, common_keys)
                or _differs_from_selector(state, user, toleration)
                or _old_control_plane_key(state, user, toleration)
            )
            if mistake:
                severity, field, message, hint = mistake
                place, causes = user.place.below(position, field), (toleration_cause(toleration),)
                yield user.subject, Diagnostic(severity, place, message, hint, causes=causes)


_Mistake = tuple[Severity, str, str, str]  # the severity, the toleration's field, the message and the hint


def _misplaced_word(toleration: Toleration) -> _Mistake | None:
    """Report an operator or an effect that is written as the value, as in `value: Exists`."""
    if toleration.value not in (EXISTS, *EFFECTS) or toleration.operator == EXISTS:
        return None
    field = "operator" if toleration.value == EXISTS else "effect"
    if field == "effect" and toleration.effect:
        return None
    message = f"The toleration for {toleration.key} matches only a taint whose value is the word {toleration.value}."
    return Severity.WARNING, "value", message, f"Write `{field}: {toleration.value}` instead."


def _misspelt_known_key(state: ClusterState, user: TolerationUser, toleration: Toleration) -> _Mistake | None:
    """Report a key that is a misspelling of a well-known taint's key, unless the right key is tolerated too."""
    intended = _known_key_meant_by(toleration.key)
    if not intended or _tolerates_key(user, intended) or not _is_checked(state, intended):
        return None
    message = f"The toleration for {toleration.key} does not match the well-known taint {intended}."
    return Severity.WARNING, "key", message, f"Change the key to {intended}."


def _wrong_known_value(state: ClusterState, user: TolerationUser, toleration: Toleration) -> _Mistake | None:
    """Report a toleration for a well-known taint whose value is always the same, if the toleration has another."""
    known = known_taint(toleration.key)
    if known is None or known.value is None or toleration.operator not in ("", EQUAL):
        return None
    taint = Taint(toleration.key, known.value, toleration.effect or NO_SCHEDULE)
    if toleration.value == known.value or tolerates(user.effective, taint) or not _is_checked(state, taint.key):
        return None
    wanted = f'the value "{toleration.value}"' if toleration.value else "an empty value"
    actual = f'has the value "{known.value}"' if known.value else "has no value"
    message = f"The toleration for {toleration.key} never matches, because it requires {wanted} and the taint {actual}."
    return Severity.WARNING, "key", message, "Write `operator: Exists`, with no value."


def _misspelt_common_key(user: TolerationUser, toleration: Toleration, common_keys: dict[str, int]) -> _Mistake | None:
    """Report a key that only one workload or release uses, and that is a misspelling of a key that others use.

    `common_keys` holds the number of workloads and releases that use each key, for the keys that several use.
    """
    if toleration.key in common_keys or toleration.key in _REAL_KEYS or known_taint(toleration.key):
        return None
    for key, count in common_keys.items():
        if _is_misspelling(toleration.key, key) and not _tolerates_key(user, key):
            message = (
                f"No other workload tolerates {toleration.key}, but {count} other workloads or Helm releases tolerate "
                f"{key}."
            )
            return Severity.WARNING, "key", message, f"If you mean the same taint, change the key to {key}."
    return None


def _differs_from_selector(state: ClusterState, user: TolerationUser, toleration: Toleration) -> _Mistake | None:
    """Report a toleration that has the key of a selected label, but lacks or misspells the label's value."""
    selected_value = dict(user.labels).get(toleration.key)
    if not selected_value or state.has_nodes or toleration.operator not in ("", EQUAL):
        return None
    selected = Taint(toleration.key, selected_value)
    if any(matches_some(other, selected) for other in user.effective):
        return None
    if not toleration.value:
        # A taint with no value can stand beside a label that has a value, so this is only a note.
        message = f"The pods select {selected}, but their toleration for this key matches only a taint with no value."
        return Severity.NOTE, "key", message, "Write `operator: Exists`, which matches the taint with any value."
    if _is_misspelling(toleration.value, selected_value):
        message = (
            f"The pods select {selected}, but tolerate {toleration.key}={toleration.value}, which looks like a "
            "misspelling."
        )
        return Severity.WARNING, "value", message, "Use the same value as the node's taint."
    return None


def _old_control_plane_key(state: ClusterState, user: TolerationUser, toleration: Toleration) -> _Mistake | None:
    """Report a pod that tolerates the control plane's old taint, but not the taint that has replaced it."""
    if toleration.key != _MASTER or state.has_nodes or _tolerates_key(user, _CONTROL_PLANE):
        return None
    # OpenShift still sets the old taint, so this is more than a note only for a pod that selects the new label.
    selects_new_label = any(key == _CONTROL_PLANE for key, _ in user.labels)
    message = f"The pods tolerate {_MASTER}, but not {_CONTROL_PLANE}, which kubeadm has set since Kubernetes 1.24."
    hint = f"Add the toleration {Toleration(_CONTROL_PLANE, EXISTS, effect=NO_SCHEDULE)}."
    return Severity.WARNING if selects_new_label else Severity.NOTE, "key", message, hint


def _is_checked(state: ClusterState, key: str) -> bool:
    """Return whether this rule checks the tolerations for a well-known key. See the module's docstring."""
    return not state.has_nodes or class_of_key(key) is TaintClass.HEALTH


def _tolerates_key(user: TolerationUser, key: str) -> bool:
    """Return whether the pods tolerate a taint with this key. The timeouts that admission adds do not count."""
    return any(matches_some(toleration, Taint(key)) for toleration in user.written.values())


@lru_cache(maxsize=4096)
def _known_key_meant_by(written: str) -> str:
    """Return the well-known key that `written` is a misspelling of, or an empty string."""
    if known_taint(written) or written in _REAL_KEYS:
        return ""
    return next((key for key in exact_keys() if _is_misspelling(written, key)), "")


@lru_cache(maxsize=4096)
def _is_misspelling(written: str, key: str) -> bool:
    """Return whether two keys differ only in case and punctuation, or by one slip of the finger in a long word."""
    written_words, key_words = _SEPARATORS.split(written.lower()), _SEPARATORS.split(key.lower())
    if not written or _NUMBER.findall(written) != _NUMBER.findall(key):
        return False
    if "".join(written_words) == "".join(key_words):
        return True
    if len(written_words) != len(key_words):
        return False
    different = [pair for pair in zip(written_words, key_words, strict=True) if pair[0] != pair[1]]
    if len(different) != 1:
        return False
    shorter, longer = sorted(different[0], key=len)
    if len(longer) < _SHORTEST_MISSPELT_WORD:
        return False
    # A replaced letter does not count, because it also tells cpuworker from gpuworker.
    for position, letter in enumerate(longer):
        before, after = longer[:position], longer[position + 1 :]
        if letter.isalpha() and shorter in (before + after, before + after[:1] + letter + after[1:]):
            return True
    return False


RULE = Rule(
    name="mistaken-toleration",
    severity="warning; note if some clusters need the toleration as written",
    summary="A toleration has a misspelt key or a wrong value, so it misses the taint that it is meant for.",
    on_cluster=_check_cluster,
)
