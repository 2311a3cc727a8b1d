"""Finds the mistakes that a change adds to a chart or a manifest, even if no rendered pod changes yet.

For example, a pull request indents a template's `tolerations` block wrongly. The chart's default is `tolerations: []`,
so both sides render the same pods, but the chart now breaks for every user who sets the value.
"""

from collections import defaultdict
from collections.abc import Iterator

from taintwise.commands.diff.result import Aspect, Comparison, Difference
from taintwise.model.cluster import Cluster
from taintwise.model.workloads import ObjectRef


def new_source_mistakes(old: Cluster, new: Cluster) -> Iterator[Comparison]:
    """Yield a comparison for each object whose source has a mistake that the old side does not have."""
    # Messages hold counts and other details that change while the mistake stays, so the hint identifies a mistake.
    known = {(mistake.object, mistake.error.rule, mistake.error.hint) for mistake in old.source_errors}
    differences: dict[ObjectRef, list[Difference]] = defaultdict(list)
    for mistake in new.source_errors:
        identity = (mistake.object, mistake.error.rule, mistake.error.hint)
        if identity in known:
            continue
        known.add(identity)
        differences[mistake.object].append(
            Difference(
                aspect=Aspect.TOLERATIONS,
                before="no finding",
                after=mistake.error.rule,
                message=f"{mistake.error.message} {mistake.error.hint}",
                regression=False,
            )
        )
    for ref, new_differences in differences.items():
        yield Comparison(object=ref, component="", cluster=new.name or old.name, differences=tuple(new_differences))
