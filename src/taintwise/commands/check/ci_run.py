"""`check` as CI runs it: with a baseline, and with a report even when nothing could be checked."""

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.check.baselines import apply_baseline, write_baseline
from taintwise.commands.check.command import NothingToCheckError, check
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.model.findings import AssumptionKind, CheckResult


class CheckRun(Struct, frozen=True, kw_only=True):
    """The findings, and what kept the check from being complete."""

    result: CheckResult
    has_report: bool  # false if the error messages say all that there is to say
    error: InputError | None = None  # the command prints it, and exits 2


def check_with_baseline(
    inventory: Inventory, *, namespace: str | None, selector: str | None, baseline: str | None, update_baseline: bool
) -> CheckRun:
    """Check the inventory, and leave out the findings in the baseline file. `update_baseline` writes the file first.

    The baseline is not written if an input file is broken; the returned `error` then says so. If there is nothing to
    check, the error is returned together with the report when the report explains why. Otherwise, and always with
    `update_baseline`, that error is raised.
    """
    nothing_to_check = None
    try:
        result = check(inventory, namespace=namespace, selector=selector)
    except NothingToCheckError as error:
        # The report is still useful if it says why nothing was checked: the inputs are unread, or are test fixtures.
        result = error.result
        explains_why = result.unread or any(
            assumption.kind == AssumptionKind.FIXTURES for assumption in result.assumptions
        )
        if update_baseline or not explains_why:
            raise
        nothing_to_check = error

    has_broken_input = bool(inventory.errors) or any(entry.is_broken for entry in result.unread)
    if baseline and update_baseline:
        if has_broken_input:
            message = (
                "the baseline was not written, because some input files are broken and their findings would be missing"
            )
            return CheckRun(result=result, has_report=False, error=InputError(message))
        write_baseline(result, baseline)
    if baseline:
        result = apply_baseline(result, baseline)
    if has_broken_input:
        # A broken file can hide findings in other files too, such as those that depend on the file's node pools.
        result = replace(result, stale=())
    has_content = bool(result.workloads or result.nodes or result.pools or result.unread)
    return CheckRun(result=result, has_report=has_content or not inventory.errors, error=nothing_to_check)
