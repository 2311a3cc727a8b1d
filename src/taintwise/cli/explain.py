"""`taintwise explain`: the flags, and the choice of report."""

from typing import Annotated, Literal

from typer import Argument, Option

from taintwise.cli.console import emit, style_for
from taintwise.cli.fix_hint import fix_commands
from taintwise.cli.options import ClusterName, Inputs, LabelSelector, OutputFile, taking_inputs
from taintwise.commands.explain import command as api
from taintwise.commands.explain.report import explain_json, explain_text, explanations_in_text
from taintwise.commands.explain.result import Explanation, NodeExplanation, PendingPods, Progress
from taintwise.model.errors import InputError


@taking_inputs
def explain(
    inputs: Inputs,
    target: Annotated[
        list[str] | None,
        Argument(metavar="KIND/NAME", help="The object to explain, such as pod/web-0, deploy/web or node/n1."),
    ] = None,
    pending: Annotated[bool, Option("--pending", help="Explain every Pending pod, grouped by cause.")] = False,
    output: Annotated[Literal["text", "json"], Option("--output", "-o", help="The output format.")] = "text",
    output_file: OutputFile = None,
    selector: LabelSelector = None,
    cluster_name: ClusterName = "",
) -> None:
    """Explain where a pod or workload can run, or which pods a node keeps out.

    With no -f, the cluster of your kubeconfig is read. Exits with 1 if a pod cannot be scheduled or cannot be
    evicted.

    \b
    Examples:
      # Find out why a pod is Pending.
      taintwise explain pod/web-0 -n shop
      # See where a Deployment in your files can run.
      taintwise explain deploy/web -f .
    """
    if not pending and not target:
        raise InputError("say what to explain: add --pending for every Pending pod, or a KIND/NAME such as pod/web-0")
    if pending and target:
        raise InputError(
            f"--pending explains every Pending pod, so it takes no KIND/NAME. Remove --pending or {' '.join(target)}. "
            "To read a file, give the file with -f"
        )
    # As for kubectl, the target is either one word, KIND/NAME, or the two words KIND NAME.
    if target and len(target) > 1 and (len(target) > 2 or "/" in "".join(target)):
        raise InputError("explain takes only one KIND/NAME. To read files, give them with -f")
    if selector and not pending:
        raise InputError("--selector can only be used with --pending")
    inventory = inputs.load()
    answer: Explanation | NodeExplanation | PendingPods
    if target:
        answer = api.explain(inventory, "/".join(target), namespace=inputs.namespace, cluster_name=cluster_name)
    else:
        answer = api.explain_pending(
            inventory, namespace=inputs.namespace, selector=selector, cluster_name=cluster_name
        )
    if output == "json":
        emit(explain_json(answer), output_file)
    else:
        commands = fix_commands(inventory, explanations_in_text(answer), inputs)
        emit(explain_text(answer, style_for(output_file, inputs.verbose), commands), output_file)
    raise inputs.exit(_has_stuck_pod(answer), answer.unread)


def _has_stuck_pod(answer: Explanation | NodeExplanation | PendingPods) -> bool:
    """Return whether a pod certainly cannot be scheduled or evicted. `schedulable` is None when that is unknown."""
    if isinstance(answer, PendingPods):
        return any(map(_has_stuck_pod, answer.explanations))
    if isinstance(answer, NodeExplanation):
        return False
    return answer.schedulable is False or answer.progress is Progress.NOT_EVICTED
