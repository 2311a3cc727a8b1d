"""Uses the policy of a live cluster's controller as an input, and explains in the report whether it was used."""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.formats.documents import Document
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.policy import Policy
from taintwise.model.text import join_words
from taintwise.policy.reading import policy_manifest
from taintwise.sources.live.installations import Installations

_UNREADABLE = "is too large to publish, or was written by a newer taintwise version"


class DeployedPolicy:
    """The policy of a taintwise controller that is deployed in a live cluster.

    The policy comes from the installation that the user named, even if that installation has stopped. Without a name,
    the policy comes from the running installation, if exactly one is running.
    """

    def __init__(self, installations: Installations, *, is_named: bool) -> None:
        self.is_named = is_named
        self.documents: list[Document] = []
        self._all = installations
        candidates = installations.found if is_named else installations.running
        self._chosen = chosen = candidates[0] if len(candidates) == 1 else None
        if chosen and chosen.policy:
            self.documents.append(Document.of_data(policy_manifest(replace(chosen.policy, paused=chosen.is_paused))))
        elif chosen and is_named:
            raise InputError(
                f"the policy of installation {chosen.name} {_UNREADABLE}; pass the policy file with --policy"
            )

    def notes(self, used: Policy, *, is_used: bool) -> list[Assumption]:
        """Return notes on whether the deployed policy was used.

        `used` is the policy of the run, and `is_used` says whether that policy includes the deployed policy.
        """
        return [Assumption(AssumptionKind.DEPLOYED_POLICY, message) for message in self._messages(used, is_used)]

    def _messages(self, used: Policy, is_used: bool) -> Iterator[str]:
        """Yield sentences that say whether the deployed controller's policy was used."""
        chosen = self._chosen
        if chosen and chosen.policy and is_used:
            pause = f" An override has paused the controller: {chosen.pause}." if chosen.pause else ""
            stopped = "" if chosen.has_live_lease else " The installation's controller is not running."
            yield f"The policy deployed by installation {chosen.name} is used.{pause}{stopped}"
        elif chosen and chosen.policy:
            if chosen.policy != replace(used, clusters=(), exclude=(), charts=()) or chosen.pause:
                difference = (
                    f"taintwise uses your own policy, which differs from the policy that installation {chosen.name} "
                    "enforces now."
                )
                yield f"{difference} To use the deployed policy, pass --installation {chosen.name} and no other policy."
        elif chosen:
            yield f"The policy deployed by installation {chosen.name} is not used, because the policy {_UNREADABLE}."
        elif running := self._all.running:
            names = join_words((installation.name for installation in running), "or")
            yield (
                "No deployed policy is used, because several installations are running. Choose with --installation: "
                f"{names}."
            )
        elif self._all.hidden:
            leases = join_words(f"{name}-status" for name in self._all.hidden)
            yield f"The deployed policy is not used, because RBAC does not let this user read the Lease {leases}."
        elif self._all.found:
            names = join_words(installation.name for installation in self._all.found)
            yield (
                f"No controller of {names} is running, so the deployed policy is not used. To use that policy, pass "
                "--installation."
            )
