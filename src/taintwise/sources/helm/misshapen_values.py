"""Finds tolerations with the wrong shape or depth in the values of a chart that could not be rendered."""

from collections.abc import Iterator

from taintwise.formats.documents import dig
from taintwise.model.origins import FieldError, FieldRef, Origin, OriginKind, format_field_path
from taintwise.sources.helm.value_lists import TOLERATION_FIELDS, toleration_keys_and_misspellings
from taintwise.sources.helm.values import Values

# Charts copy these values into Kubernetes fields that cannot hold tolerations.
_FIELDS_WITHOUT_TOLERATIONS = frozenset(
    {"affinity", "nodeAffinity", "podAffinity", "podAntiAffinity", "nodeSelector", "podAnnotations", "podLabels"}
    | {"securityContext", "podSecurityContext", "containerSecurityContext"}
)


def misshapen_tolerations(values: Values) -> Iterator[FieldError]:
    """Yield an error for tolerations that nearly no chart can use: one without its `-`, or a list under `affinity`.

    A map of named tolerations, such as `tolerations: {gpu: {key: gpu}}`, is accepted, because some charts read it.
    """
    for key in values.find_keys(toleration_keys_and_misspellings):
        written, file = dig(values.merged, *key), values.locate(key).file
        if not (written and file):
            continue
        place = FieldRef(Origin(OriginKind.FILE, file, locator=values), key)
        name = format_field_path(key)
        parent = key[-2] if len(key) > 1 else ""
        # `resources` may also hold whole objects. With requests or limits, it is a container's field.
        is_in_resources = parent == "resources" and not {"requests", "limits"}.isdisjoint(dig(values.merged, *key[:-1]))
        if isinstance(written, list) and (parent in _FIELDS_WITHOUT_TOLERATIONS or is_in_resources):
            message = f"The tolerations under {name} probably reach no pod, because they are nested in {parent}."
            hint = f"Move the tolerations out of {parent}. To see which keys the chart reads, run `taintwise pull`."
            yield FieldError("unused-value", place, message, hint)
        elif _is_one_toleration(written):
            message = f"The value {name} is a map, but nearly every chart expects a list of tolerations."
            hint = "Start the toleration with `-`. To see what the chart expects, run `taintwise pull`."
            yield FieldError("unused-value", place, message, hint)


def _is_one_toleration(value: object) -> bool:
    """Return whether a value is a map with only the fields of a toleration, such as `{key: gpu, operator: Exists}`."""
    if not isinstance(value, dict) or not value.keys() <= TOLERATION_FIELDS:
        return False
    return not any(isinstance(field, dict | list) for field in value.values())
