"""Finds the `taintwise fix` command that `explain` suggests after its remedies.

The command is suggested only after a trial run of `fix`, which writes nothing. `fix` refuses some changes that
`explain` lists, such as a toleration for a pool that the pod does not select.
"""

import shlex

from taintwise.cli.options import Inputs
from taintwise.commands.explain.result import Explanation
from taintwise.commands.fix.result import Fix
from taintwise.model.cluster import Inventory
from taintwise.model.connection import connection_flags
from taintwise.model.errors import InputError
from taintwise.model.taints import Taint
from taintwise.model.workloads import ObjectRef
from taintwise.scheduling.tolerations import tolerates

_SPREAD_FIELD = "nodeTaintsPolicy"


def fix_commands(inventory: Inventory, explanations: list[Explanation], inputs: Inputs) -> dict[ObjectRef, str]:
    """Return the `taintwise fix` command for each explained object whose remedy `fix` can make."""
    fixes_by_namespace: dict[str, tuple[Fix, ...]] = {}
    commands = {}
    for explanation in explanations:
        if not explanation.remedies:
            continue
        taints = _taints_to_tolerate(inventory, explanation)
        needs_spread_change = any(_SPREAD_FIELD in remedy for remedy in explanation.remedies)
        if not taints and not needs_spread_change:
            continue
        namespace = explanation.workload.namespace
        if namespace not in fixes_by_namespace:
            fixes_by_namespace[namespace] = _planned_fixes(inventory, namespace)
        for fix in fixes_by_namespace[namespace]:
            if fix.object != explanation.workload:
                continue
            adds_toleration = any(tolerates(fix.tolerations or (), taint) for taint in taints)
            changes_spread = needs_spread_change and any(_SPREAD_FIELD in step for step in fix.steps)
            if adds_toleration or changes_spread:
                commands[explanation.object] = _fix_command(inputs, namespace)
    return commands


def _taints_to_tolerate(inventory: Inventory, explanation: Explanation) -> set[Taint]:
    """Return the taints that block the pod, except the taints that its workload's newer template already tolerates."""
    taints = set()
    for group in explanation.groups:
        taints |= {blocker.taint for blocker in group.blockers if blocker.taint}
    for cluster in inventory.clusters:
        for workload in cluster.workloads:
            if workload.ref == explanation.workload:
                taints = {taint for taint in taints if not tolerates(workload.template.shape.tolerations, taint)}
    return taints


def _planned_fixes(inventory: Inventory, namespace: str) -> tuple[Fix, ...]:
    """Return the changes that `taintwise fix -n NAMESPACE` would print, or no changes if `fix` refuses the input."""
    # Most runs of `explain` do not need the planner, so they should not wait for this import.
    from taintwise.commands.fix.command import fix

    try:
        return fix(inventory, namespace=namespace or None).fixes
    except InputError:
        return ()


def _fix_command(inputs: Inputs, namespace: str) -> str:
    """Return the `fix` command that reads the same input, such as `taintwise fix --cluster -n shop`."""
    words = ["taintwise", "fix"]
    if inputs.cluster or not inputs.files:
        words.append("--cluster")
    if inputs.run_helmfile:
        words.append("--run-helmfile")
    for flag, values in (
        ("-f", inputs.files),
        ("--policy", inputs.policy),
        ("--exclude", inputs.exclude),
        ("--values", inputs.values),
        ("--var-file", inputs.var_file),
        ("--kubeconfig", [inputs.kubeconfig]),
        ("--context", [inputs.context]),
        ("--installation", [inputs.installation]),
        ("-n", [namespace]),
    ):
        for value in values or ():
            if value:
                words += [flag, str(value)]
    command = shlex.join([*words, *connection_flags().impersonation_arguments()])
    # A Helm value may be a password, and people paste this report into tickets.
    return f"{command} (add your --set options)" if inputs.set_values else command
