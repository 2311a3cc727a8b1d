"""Rules for mistakes that only the source shows, because the decoded objects no longer have them.

- `duplicate-key`: for example, a pod spec with two `tolerations` keys.
- `tolerations-not-configurable`: for example, a chart's CronJob template that ignores `.Values.tolerations`.

The readers store these mistakes in `Cluster.source_errors`.
"""

from functools import partial

from taintwise.commands.check.rules.rule import Rule, source_diagnostics

DUPLICATE_KEY = Rule(
    name="duplicate-key",
    severity="warning",
    summary="A repeated YAML, JSON or HCL key discards tolerations, taints or a node selector.",
    on_cluster=partial(source_diagnostics, "duplicate-key"),
)
TOLERATIONS_NOT_CONFIGURABLE = Rule(
    name="tolerations-not-configurable",
    severity="note; warning if the chart offers a value that does not work",
    summary="Your Helm chart has no value that sets a workload's tolerations.",
    on_cluster=partial(source_diagnostics, "tolerations-not-configurable"),
)
