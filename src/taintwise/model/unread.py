"""Unread input: anything that may define a pod or a node, and that taintwise did not check.

An example is a HelmRelease whose chart is not available. Reports list all unread input, so that a user does not take
"no findings" to mean that everything was checked.

A reader adds an `Unread` to `ObjectSet.unread` or `ClusterDefinition.unread`. If the reader cannot read its source at
all, it raises `UnreadError`.
"""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import force_setattr

from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.quoted_lines import with_safe_quote
from taintwise.model.redaction import redact_fields
from taintwise.model.text import plural


class UnreadKind(StrEnum):
    """The kind of thing that was not checked."""

    RELEASE = "release"
    MODULE = "module"
    POOL = "pool"
    CUSTOM_RESOURCE = "custom-resource"
    TEMPLATE = "template"
    FILE = "file"


class Unread(Struct, frozen=True, kw_only=True):
    """One thing in the input that was not checked, with the reason and the way to get it checked."""

    kind: UnreadKind
    location: Location  # where the input declares the thing
    cause: str  # why, as a clause that names nothing in the input, so that a report can group by it
    hint: str  # a sentence that tells the user how to get it checked
    object: str | None = None  # the object that was not checked, if it has a name
    detail: str = ""  # the part of the reason that is particular to this case
    may_define_nodes: bool = False  # if true, the cluster's nodes and pools may be incomplete
    # The input is broken, for example by an empty pipe, a syntax error or a missing helm. The rest of the input is
    # still reported, and the exit code is 2.
    is_broken: bool = False

    def __post_init__(self) -> None:
        """Remove credentials from the text that a report will show."""
        redact_fields(self, "cause", "hint", "object", "detail")
        force_setattr(self, "location", with_safe_quote(self.location))

    @property
    def reason(self) -> str:
        """The cause, followed by the detail if there is any."""
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


class UnreadError(InputError):
    """A whole source cannot be checked as it is. This stops the run only if the user named that source."""

    def __init__(self, unread: Unread) -> None:
        super().__init__(f"{unread.reason}. {unread.hint}", unread.location.file, unread.location.line or 1)
        self.unread = unread


def empty_input(file: str) -> UnreadError:
    """Return the error for a named file, or standard input, that is empty. The command before it has often failed."""
    unread = Unread(
        kind=UnreadKind.FILE,
        location=Location(file),
        cause="this input is empty",
        hint="Check that the command that produces this input succeeded, or remove the input.",
        may_define_nodes=True,
        is_broken=True,
    )
    return UnreadError(unread)


def unread_error_suffix(unread: Sequence[Unread]) -> str:
    """Return a note for a "not in the input" error, which says that the object may be in unread input."""
    return f" ({plural(len(unread), 'input')} could not be checked; run taintwise check for the list)" if unread else ""
