"""Lists the reasons why a release, a chart or a kustomization cannot be rendered."""

from enum import Enum

from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadError, UnreadKind

_BY_HAND = "Render the manifests yourself, and add them to the input."
_PULL = "Run `taintwise pull`, or name a local copy under `charts` in the policy."


class Obstacle(Enum):
    """A reason why something is not rendered: the cause to show, and a hint on what the user can do."""

    CHART_NOT_PULLED = "the chart is not in the cache", _PULL
    DEPENDENCY_NOT_PULLED = "a chart's dependency is not in the cache", _PULL
    DEPENDENCY_MISSING = "a chart's dependency is not in its folder", "Run `helm dependency build`."
    GIT_NOT_PULLED = "the release comes from another git repository, which is not in the cache", "Run `taintwise pull`."
    SOURCE_MISSING = (
        "the release's source is not in the input",
        "Add the file that defines the source, or name a local copy under `charts` in the policy.",
    )
    SOURCE_NOT_SUPPORTED = "taintwise cannot download this kind of source", _BY_HAND
    PATH_MISSING = (
        "the release refers to a path that is not in the repository",
        "Correct the path, or run taintwise on the repository's top folder.",
    )
    OUTSIDE = (
        "the release reads a file outside the repository",
        "Move the file into the repository, or check a folder that contains both the release and the file.",
    )
    REMOTE_FILE = "the release uses a remote base or file that taintwise cannot download", _BY_HAND
    REMOTE_NOT_PULLED = "the kustomization uses a remote base or file that is not in the cache", "Run `taintwise pull`."
    PLUGIN = "the release needs a plugin or another tool, which taintwise does not run", _BY_HAND
    COMPONENT = "no kustomization in the input uses this Component", "Add the kustomization that uses the Component."
    TEMPLATED_HELMFILE = (
        "the release uses a helmfile template, which can run commands",
        "If you trust the repository, add --run-helmfile.",
    )
    HELMFILE_NOT_INPUT = (
        "the helmfile includes another helmfile that is not in the input",
        "Check the folder that holds both files.",
    )
    UNKNOWN_VALUE = "the release depends on a value that is not in the input", _BY_HAND
    LIVE_GENERATOR = (
        "the ApplicationSet's generator needs a live cluster or an external service",
        "Add the output of `argocd appset generate`.",
    )
    NEEDS_VALUES = (
        "helm cannot render the chart with its default values",
        "Pass the chart's values with --values or --set.",
    )
    FAILS = "rendering fails", "Correct the error, or leave the file out with --exclude."
    INVALID = "the release's definition is not valid", "Correct the field."
    PROGRAM_MISSING = (
        "a program that is needed for rendering is missing",
        "Install the program, or leave this input out with --exclude.",
    )
    TOO_MANY = (
        "the input has too many releases, or releases that are nested too deeply",
        "Check a part of the repository.",
    )

    def __init__(self, cause: str, hint: str) -> None:
        self.cause, self.hint = cause, hint

    def unread(self, location: Location, detail: str = "", name: str | None = None, hint: str = "") -> Unread:
        """Return the report entry that lists something as not checked because of this obstacle.

        `name` is the release, and `hint` replaces the usual hint.
        """
        return Unread(
            kind=UnreadKind.RELEASE,
            location=location,
            cause=self.cause,
            hint=hint or self.hint,
            object=name,
            detail=detail,
            is_broken=self is Obstacle.PROGRAM_MISSING,
        )


class ObstacleError(UnreadError):
    """Raised when an obstacle stops a rendering. Without `at`, the error is about the release being read."""

    def __init__(self, obstacle: Obstacle, detail: str = "", at: Location | None = None, hint: str = "") -> None:
        super().__init__(obstacle.unread(at or Location(), detail, hint=hint))
        self.obstacle = obstacle


def with_default_location(error: InputError, location: Location) -> InputError:
    """Return the error with this location, unless the error already names a file."""
    if error.file:
        return error
    if isinstance(error, ObstacleError):
        return ObstacleError(error.obstacle, error.unread.detail, location, error.unread.hint)
    return InputError(error.cause, location.file, location.line)
