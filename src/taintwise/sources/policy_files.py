"""Finds the policy of a run, and decides which paths that policy may name.

A pull request can edit a policy that is part of the repository, also when CI passes that file with `--policy`. Such a
policy may name only paths inside the repository. A `--policy` file that is kept somewhere else may name any path.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.boundary import Boundary, OutsideError, git_top
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import CHART_FILE, is_file, is_folder, real_path
from taintwise.model.errors import InputError
from taintwise.model.findings import RESTRICT_RULE, Assumption, AssumptionKind
from taintwise.model.policy import ChartCopy
from taintwise.model.text import join_words
from taintwise.model.unread import Unread
from taintwise.policy.reading import DEFAULT_POLICY_FILE, LoadedPolicy, is_policy, merge_policies, policy_documents
from taintwise.sources.repository import join_path

if TYPE_CHECKING:
    from taintwise.sources.live.deployed_policy import DeployedPolicy

POLICY_OUTSIDE_HINT = (
    "Move the file into the repository, or list the path in a --policy file that is kept outside the repository."
)


class PolicySources:
    """The `--policy` files, or else the working folder's policy, together with each Policy among the inputs.

    With none of these, the policy is the one that is deployed in a live cluster.
    """

    def __init__(self, files: Sequence[str]) -> None:
        self.unread: list[Unread] = []
        self._named_paths = {real_path(file) for file in files}
        self._named = [document for file in files for document in policy_documents(file)]
        self._default = [] if files else self._read_default()
        # The run's policy without the Policy objects that are among the inputs.
        self.base_policy = merge_policies(self._named or self._default)
        self._exempting_files: dict[str, None] = {}  # Policies among the inputs that tried to lift `restrict`
        self._deployed: DeployedPolicy | None = None

    def _read_default(self) -> list[Document]:
        """Read taintwise.yaml from the working folder, if the file exists.

        A link that leads outside the repository is not followed, and is added to `self.unread` as broken input.
        """
        file = Path(DEFAULT_POLICY_FILE)
        if not os.path.lexists(file):
            return []
        try:
            return [] if Boundary.around(Path()).is_folder(file) else policy_documents(file, Boundary.around(Path()))
        except OutsideError as error:
            # Without its policy a run could pass what `restrict` forbids, so this counts as broken input.
            hint = "Move the policy into the repository, or name it with --policy."
            self.unread.append(replace(error.unread, hint=hint, is_broken=True))
            return []

    def add_deployed(self, deployed: "DeployedPolicy") -> None:
        """Add a live cluster's policy. It is used if --installation named it, or if the run has no other policy."""
        self._deployed = deployed
        if deployed.is_named:
            self._named = [*deployed.documents, *self._named]
        self.base_policy = merge_policies(self._named or self._default or deployed.documents)

    def notes(self, used: LoadedPolicy) -> list[Assumption]:
        """Return what a report should say about where the policy came from."""
        notes = []
        # A pull request can add a Policy anywhere, so the files that such a Policy hides are named.
        added = [pattern for pattern in used.policy.exclude if pattern not in self.base_policy.policy.exclude]
        if added and (self._named or self._default):
            notes.append(
                Assumption(AssumptionKind.POLICY, f"A Policy among the inputs also excludes {join_words(added)}.")
            )
        if self._exempting_files:
            message = (
                f"The `roles` or the waivers of {RESTRICT_RULE} in {join_words(self._exempting_files)} are not used, "
                "because they could exempt workloads from your policy's `restrict`. To use them, name the file with "
                "--policy."
            )
            notes.append(Assumption(AssumptionKind.POLICY, message))
        if self._deployed is None:
            return notes
        is_only_one = used is self.base_policy and not (self._named or self._default)
        return notes + self._deployed.notes(used.policy, is_used=self._deployed.is_named or is_only_one)

    def with_input_policies(self, outcomes: Iterable[object]) -> LoadedPolicy:
        """Return the policy, joined with each Policy among the inputs. The run's own policy comes last, and wins."""
        run_documents = self._named or self._default
        run_paths = self._named_paths | {real_path(document.origin.file) for document in run_documents}
        input_documents: list[Document] = []
        for outcome in outcomes:
            if isinstance(outcome, ObjectSet):
                policies = filter(is_policy, outcome.others)
                input_documents += [
                    document for document in policies if real_path(document.origin.file) not in run_paths
                ]
        if not input_documents:
            return self.base_policy
        if run_documents and self.base_policy.policy.restrict:
            input_documents = [self._without_exemptions(document) for document in input_documents]
        return merge_policies([*input_documents, *run_documents])

    def _without_exemptions(self, document: Document) -> Document:
        """Remove from a Policy among the inputs whatever would exempt a workload from the run's own `restrict`.

        A pull request can add such a Policy in any file, so it may add restrictions but may not lift any.

        The file of a changed Policy is recorded, so that `notes` can name the file.
        """
        data = dict(document.data)
        if isinstance(waivers := data.get("ignore"), list):
            data["ignore"] = [waiver for waiver in waivers if dig(waiver, "rule") != RESTRICT_RULE]
        allowed = [match for entry in self.base_policy.policy.restrict for match in entry.allow]
        if any(match.role for match in allowed):
            data.pop("roles", None)
        if data == document.data:
            return document
        self._exempting_files[document.origin.file] = None
        return Document.of_data(data, document.origin)

    def boundary_of(self, file: str, checked: Boundary) -> Boundary:
        """Return the folders in which the policy in this file is allowed to name paths.

        `checked` holds the folders of the run's inputs.
        """
        path = Path(file)
        # `diff` checks a copy of a revision, while its policy is in the work tree that the command runs in.
        work_tree = git_top(Path())
        repository = checked.including(work_tree) if work_tree else checked
        is_in_repository = repository.holds(path) or repository.holds(path.parent)
        if real_path(path) in self._named_paths and not is_in_repository:
            return Boundary(Path(real_path(path).anchor))
        return checked.including(*Boundary.around(path.parent).roots)

    def chart_copies(self, policy: LoadedPolicy, checked: Boundary) -> list[ChartCopy]:
        """Return the policy's `charts`, with paths that start at the working folder.

        Raise InputError if a path is outside the repository, or is neither a file nor a chart's folder.
        """
        copies = []
        for position, entry in enumerate(policy.policy.charts):
            place = policy.places["charts", position].below("path")
            at = place.origin.locate(place.path)
            path = join_path(Path(at.file).parent, entry.path)
            if not self.boundary_of(at.file, checked).holds(path):
                cause = f"charts: {path} is outside the repository. {POLICY_OUTSIDE_HINT}"
                raise InputError(cause, at.file, at.line)
            if not (is_file(path) or (is_folder(path) and is_file(path / CHART_FILE))):
                raise InputError(f"charts: {path} is neither a chart's folder nor a chart's archive", at.file, at.line)
            copies.append(replace(entry, path=str(path)))
        return copies
