"""A kind that is nearly one that taintwise reads would be taken for someone's custom resource, and never checked."""

from functools import lru_cache
from unicodedata import normalize

from taintwise.decode.kinds import DRA_GROUP, KINDS
from taintwise.decode.objects.workloads import OWNER_KINDS
from taintwise.model.errors import nearest

_READ = OWNER_KINDS | {("", "Pod"), ("", "Node"), ("policy", "PodDisruptionBudget")}
_GROUPS = {kind: group for group, kind in _READ if group != "extensions"}
_NEAR_GROUPS = {"app", "core", *(group for group, _ in _READ)}
_KINDS_OF_OTHER_GROUPS = {
    DRA_GROUP: tuple(name for name, kind in KINDS.items() if kind.resource.group == DRA_GROUP),
    "helm.toolkit.fluxcd.io": ("HelmRelease",),
    "kustomize.toolkit.fluxcd.io": ("Kustomization",),
    "argoproj.io": ("Application", "ApplicationSet"),
}
READ_KINDS = frozenset(_GROUPS)


def meant_kind(kind: str, known: tuple[str, ...]) -> str:
    """The one that it differs from only in case, punctuation, full-width letters or a plural. Else empty."""
    letters = "".join(filter(str.isalnum, normalize("NFKC", kind).lower()))
    return next((each for each in known if each != kind and letters in (each.lower(), f"{each.lower()}s")), "")


@lru_cache(maxsize=1024)
def misspelling(api_version: str, kind: str) -> tuple[str, str] | None:
    """The field that is wrong, and the cause. Other groups may have kinds of any name."""
    group = api_version.rpartition("/")[0]
    if meant := meant_kind(kind, _KINDS_OF_OTHER_GROUPS.get(group, ())):
        return "kind", f"there is no kind {kind!r}; did you mean {meant}?"
    if (group, kind) in _READ or group.lower() not in _NEAR_GROUPS:
        return None
    if kind in READ_KINDS:
        return "apiVersion", f"{api_version} has no {kind}; write apiVersion: {f'{_GROUPS[kind]}/v1'.lstrip('/')}"
    close = nearest(normalize("NFKC", kind).strip(" ."), READ_KINDS, count=1, cutoff=0.88)
    return ("kind", f"there is no kind {kind!r}; did you mean {close[0]}?") if close else None
