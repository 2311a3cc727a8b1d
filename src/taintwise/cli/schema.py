"""`taintwise schema`, which has no flags."""

from taintwise.cli.console import emit
from taintwise.policy.schema import policy_schema


def schema() -> None:
    """Print the JSON Schema of the policy file, for completion in an editor.

    \b
    Examples:
      # Save the schema beside your policy.
      taintwise schema > taintwise.schema.json
    """
    emit(policy_schema())
