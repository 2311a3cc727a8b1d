"""What the rules need to know about a release that Flux, Argo CD, helmfile or Terraform installs."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from taintwise.model.errors import closest_matches
from taintwise.model.frozen import EMPTY, Labels
from taintwise.model.origins import FieldError, FieldPath, FieldRef, Location
from taintwise.model.taints import Taint, Toleration
from taintwise.model.workloads import ObjectRef


@lru_cache(maxsize=4096)
def is_misspelt_tolerations(name: str) -> bool:
    """Return whether a key in Helm values was probably meant to be `tolerations`, like `tolarations`."""
    if not name.startswith("t") or name.lower().endswith("tolerations"):
        return False
    # A lower cutoff would also accept words such as "iterations".
    return bool(closest_matches(name, ["tolerations"], cutoff=0.9))


class UnusedValue(Struct, frozen=True):
    """A list of tolerations in Helm values that appears in nothing that the chart renders."""

    key: FieldPath  # the path of the list in the values
    place: FieldRef  # where the list is written
    is_documented: bool  # the chart's own values have this key, so the part that reads it is probably turned off
    free_keys: tuple[FieldPath, ...]  # keys that would work and that the user has not set, with the most similar first
    used_keys: tuple[FieldPath, ...]  # keys that would work, and that already hold a list from the user
    alias: str = ""  # if the list is under a subchart's name: the alias under which that subchart takes its values


class UnrenderedTolerations(Struct, frozen=True):
    """A list of tolerations in the values of a chart that could not be rendered.

    The pods that get these tolerations are unknown, so the rules report only what is wrong for any pod.
    """

    place: FieldRef  # where the list is written
    tolerations: Mapping[int, Toleration]  # by position in the list; entries that are templates are left out
    field_errors: tuple[FieldError, ...]  # mistakes that the reader found in the list
    has_placeholder: bool = False  # an entry was left out, because it holds a template or a variable


class UnrenderedSelector(Struct, frozen=True):
    """A node selector in the values of a chart that could not be rendered."""

    place: FieldRef  # where the selector is written
    labels: Labels


class UnrenderedTaints(Struct, frozen=True):
    """A list of taints in the values of a chart that could not be rendered, such as a chart that makes node pools."""

    place: FieldRef  # where the list is written
    taints: tuple[Taint, ...]
    field_errors: tuple[FieldError, ...]  # mistakes that the reader found in the list


class DeclaredRelease(Struct, frozen=True, eq=False, kw_only=True):
    """One installation that the input declares, such as a Flux HelmRelease or an Argo CD Application."""

    ref: ObjectRef  # the object that declares the release
    location: Location
    is_rendered: bool  # whether taintwise rendered the release, and so knows its workloads
    annotations: Labels = EMPTY  # only the annotations that taintwise reads
    values_at: tuple[Location, ...] = ()  # for a release that is not rendered: where each layer of its values begins
    unused: tuple[UnusedValue, ...] = ()
    unrendered: tuple[UnrenderedTolerations, ...] = ()
    unrendered_selectors: tuple[UnrenderedSelector, ...] = ()
    unrendered_taints: tuple[UnrenderedTaints, ...] = ()
