from taintwise.cli.console import emit
from taintwise.reports.policy_schema import policy_schema


def schema() -> None:
    """Print the Policy's JSON Schema, for an editor."""
    emit(policy_schema())
