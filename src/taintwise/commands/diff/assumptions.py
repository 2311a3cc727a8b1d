"""Keeps `diff` from showing an assumption twice, once with the old side's paths and once with the new side's."""

import re
from collections.abc import Sequence

from taintwise.model.cluster import Inventory
from taintwise.model.findings import Assumption

# The `HEAD:` of `HEAD:apps/web.yaml`. A taint such as `spot:NoSchedule` looks similar, and must not match.
_REVISION = re.compile(r"^[^=:]+:(?=[^/])(?!NoSchedule|PreferNoSchedule|NoExecute)")


def only_on_old_side(old_assumptions: Sequence[Assumption], old: Inventory, new: Inventory) -> list[Assumption]:
    """Return those of the old side's assumptions that no cluster of the new side makes too."""
    input_names = [name for name in (*old.input_names, *new.input_names) if name]
    new_messages = set()
    for cluster in new.clusters:
        for assumption in cluster.assumptions:
            new_messages.add(_with_relative_paths(assumption.message, input_names))
    only_old = []
    for assumption in old_assumptions:
        if _with_relative_paths(assumption.message, input_names) not in new_messages:
            only_old.append(assumption)
    return only_old


def _with_relative_paths(message: str, input_names: Sequence[str]) -> str:
    """Remove the revision and the compared folder from each path in a message.

    For example, `HEAD:apps/web.yaml` and `old/apps/web.yaml` both become `apps/web.yaml`, if `old` is an input's name.
    """
    words = []
    for word in message.split():
        steps = _REVISION.sub("", word).split("/")
        start = 0
        for position, step in enumerate(steps[:-1]):
            if step == "." or step in input_names:
                start = position + 1
        words.append("/".join(steps[start:]))
    return " ".join(words)
