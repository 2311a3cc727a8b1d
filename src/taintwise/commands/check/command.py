"""The entry point of `check`: run every rule on an inventory, and refuse an input that has nothing to check."""

from taintwise.commands.check.findings import check_inventory
from taintwise.commands.common.scope import Scope
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.model.findings import CheckResult, Severity
from taintwise.model.text import plural
from taintwise.model.unread import unread_error_suffix


class NothingToCheckError(InputError):
    """The input has no workloads, nodes or pools. `result.unread` lists the parts that could not be read."""

    def __init__(self, result: CheckResult) -> None:
        message = "nothing to check: the input has no workloads, nodes or pools"
        if result.unread:
            message += " that could be read"
        if result.passed_over:
            message += f" ({plural(result.passed_over, 'file')} skipped)"
        super().__init__(message)
        self.result = result


def check(inventory: Inventory, *, namespace: str | None = None, selector: str | None = None) -> CheckResult:
    """Run every rule on the inventory, and return the findings.

    `namespace` and `selector` limit the workloads that are checked. `selector` has kubectl's syntax, such as `app=web`.

    Raises InputError if there is nothing to check, because a pass would then mean nothing.
    """
    result = check_inventory(inventory, Scope.parse(namespace, selector))
    # A note about the values of an unrendered chart must not turn "nothing to check" into a pass.
    has_problems = any(finding.severity is not Severity.NOTE for finding in result.findings)
    if has_problems or result.workloads or inventory.errors:
        return result
    if namespace or selector:
        conditions = []
        if namespace:
            conditions.append(f"is in namespace {namespace}")
        if selector:
            conditions.append(f"matches the selector {selector}")
        cause = f"no workload {' and '.join(conditions)}"
        raise InputError(f"nothing to check: {cause}{unread_error_suffix(result.unread)}")
    if result.nodes or result.pools:
        return result
    raise NothingToCheckError(result)
