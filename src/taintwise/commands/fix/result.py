"""The result of `fix`: the planned changes, the edited files, and the findings that were not fixed."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from taintwise.model.findings import Assumption, Finding, Severity
from taintwise.model.results import Result
from taintwise.model.taints import Tolerations
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef


class Unfixed(Struct, frozen=True):
    """A warning or an error that `fix` did not fix.

    Attributes:
        finding: The finding, as `check` reports it.
        reason: Why `fix` made no change, and what the user can do.
        choices: The node pools that `--allow-pool` can name, if the user has to choose a pool.
    """

    finding: Finding
    reason: str
    choices: tuple[str, ...] = ()

    @classmethod
    def without_automatic_fix(cls, finding: Finding) -> "Unfixed":
        """Return the entry for a finding that has no automatic fix. Its reason repeats the finding's hint."""
        return cls(
            finding,
            "taintwise cannot fix this automatically, because the right change depends on what you intend. "
            f"{finding.hint}".rstrip(),
        )


class Form(StrEnum):
    """The format of a `Patch`.

    Attributes:
        KUBECTL: A JSON patch, with the `kubectl patch` command that applies it.
        KUSTOMIZE: An entry for `patches` in a kustomization.
        HELM: Values for a Helm chart or release.
        EKS_ADDON: Configuration values for an EKS add-on.
        CALICO: An override in the Installation resource of Calico's operator.
        INJECT: An `inject` entry for the taintwise policy. The webhook then adds the tolerations to new pods.
        LIST: Only the list of tolerations, when the input does not show how to apply the list.
    """

    KUBECTL = "kubectl-patch"
    KUSTOMIZE = "kustomize-patch"
    HELM = "helm-values"
    EKS_ADDON = "eks-addon-values"
    CALICO = "calico-installation"
    INJECT = "inject"
    LIST = "tolerations"


class Patch(Struct, frozen=True):
    """A change for the user to apply, because taintwise cannot edit the object's source.

    Attributes:
        form: The format of `content`.
        instruction: A sentence that tells the user where to put `content`.
        content: The change as plain data, such as `{"tolerations": [...]}` for Helm values.
        command: The words of a command that applies the change. Empty if there is no such command.
    """

    form: Form
    instruction: str
    content: Any
    command: tuple[str, ...] = ()


class Fix(Struct, frozen=True, kw_only=True):
    """The planned change to one workload, node or node pool.

    Attributes:
        object: The object that changes.
        file: The file that defines the object, or the values file that is edited.
        steps: The change in words, such as "Remove {operator: Exists}".
        clears: The findings that go away once the change is made.
        tolerations: The workload's complete list of tolerations after the change. None for a node or a pool.
        handover: The patch that the user must apply. None if taintwise edits `file` itself.
        patch: The same change as a `kubectl patch`, which `-o patch` prints even if the file can be edited.
            None if no `kubectl patch` can make the change.
    """

    object: ObjectRef
    file: str
    steps: tuple[str, ...]
    clears: tuple[Finding, ...]
    tolerations: Tolerations | None = None
    handover: Patch | None = None
    patch: Patch | None = None


class FileChange(Struct, frozen=True):
    """The text of one file before and after all its edits.

    Attributes:
        file: The file's path.
        before: The decoded text as it was read. A byte order mark is kept as the first character.
        after: The text with the edits.
        written: Whether the new text was saved to the file.
    """

    file: str
    before: str
    after: str
    written: bool = False


class FixResult(Result, frozen=True, kw_only=True):
    """Everything that one run of `fix` changed, proposed or left alone.

    Attributes:
        fixes: One entry for each object that changes.
        files: The files that were edited, or that `write=True` would edit.
        unfixed: The warnings and errors that have no safe fix.
        assumptions: What the fixes take on trust.
        unread: The parts of the input that were not checked.
    """

    fixes: tuple[Fix, ...]
    files: tuple[FileChange, ...]
    unfixed: tuple[Unfixed, ...]
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()

    @property
    def errors_remain(self) -> bool:
        """Whether any error is still there. A fix that was only printed, and not written, has cleared nothing."""
        written_files = {change.file for change in self.files if change.written}
        remaining = [unfixed.finding for unfixed in self.unfixed]
        for fix in self.fixes:
            if fix.handover or fix.file not in written_files:
                remaining += fix.clears
        return any(finding.severity is Severity.ERROR for finding in remaining)
