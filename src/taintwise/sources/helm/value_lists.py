"""Finds the lists of tolerations in a release's values, and checks whether the chart uses each list."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from msgspec.structs import replace

from taintwise.formats.documents import Document, dig
from taintwise.formats.remembered import remembered
from taintwise.formats.templated import has_placeholder
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.frozen import FrozenMap
from taintwise.model.origins import FieldPath, FieldRef, Origin, OriginKind, format_field_path
from taintwise.model.releases import UnrenderedSelector, UnusedValue, is_misspelt_tolerations
from taintwise.sources.helm.chart_files import BuiltChart, alias_of
from taintwise.sources.helm.installed_chart import InstalledChart
from taintwise.sources.helm.values import Values, keys_ending_in, merge

TOLERATION_FIELDS = frozenset({"key", "operator", "value", "effect", "tolerationSeconds"})
_REFERENCE = re.compile(rb"\.Values\.((?:\w+\.)*\w*[tT]olerations)\b")


class WrittenList(NamedTuple):
    """A list of tolerations in a values file."""

    place: FieldRef  # the path is the values key
    entries: list[Any]


def toleration_lists(values: Values) -> list[WrittenList]:
    """Return the lists of tolerations that values files set.

    Some charts take a mapping or a string instead of a list. Such a value is checked only after rendering.
    """
    origin = Origin(OriginKind.FILE, locator=values)
    lists = []
    for key in values.find_keys(toleration_keys_and_misspellings):
        entries = dig(values.merged, *key)
        if isinstance(entries, list) and any(
            isinstance(entry, dict) and TOLERATION_FIELDS & entry.keys() for entry in entries
        ):
            file = values.locate(key).file
            if file:
                lists.append(WrittenList(FieldRef(replace(origin, file=file), key), entries))
    return lists


def toleration_keys_and_misspellings(data: object) -> list[FieldPath]:
    """Return the paths of keys such as `tolerations` and `extraTolerations`, and of their misspellings."""
    return [*keys_ending_in("tolerations", data), *misspelt_keys(data)]


def _node_selector_keys(data: object) -> list[FieldPath]:
    return keys_ending_in("nodeSelector", data)


def misspelt_keys(data: object, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Yield the path of each key that is a misspelling of `tolerations`, such as `controller.tolarations`."""
    if not isinstance(data, dict):
        return
    for name, value in data.items():
        if is_misspelt_tolerations(str(name)):
            yield (*path, name)
        elif isinstance(value, dict):
            yield from misspelt_keys(value, (*path, name))


def node_selectors(values: Values) -> list[UnrenderedSelector]:
    """Return the node selectors that values files set, or nothing if the tolerations beside them are unknown."""
    # Tolerations in a string or a mapping cannot be read, and may be the ones that go with a selector.
    for key in values.find_keys(toleration_keys_and_misspellings):
        tolerations = dig(values.merged, *key)
        is_readable = isinstance(tolerations, list) and all(isinstance(entry, dict) for entry in tolerations)
        if tolerations and not is_readable:
            return []
    selectors = []
    for key in values.find_keys(_node_selector_keys):
        labels, file = dig(values.merged, *key), values.locate(key).file
        if labels and isinstance(labels, dict) and file and not has_placeholder(str(labels)):
            place = FieldRef(Origin(OriginKind.FILE, file, locator=values), key)
            as_written = {str(name): as_text(value) for name, value in labels.items() if isinstance(value, str | bool)}
            selectors.append(UnrenderedSelector(place, FrozenMap(as_written)))
    return selectors


def with_umbrella_values(built: BuiltChart, given: Values) -> Values:
    """Add the subcharts' keys from an editable chart's values.yaml, where an umbrella chart's user sets them."""
    if not built.is_editable:
        return given
    aliases = (*map(alias_of, built.chart.dependencies), *aliases_by_name(built))
    layers: list[Document] = []
    for document in built.chart.values:
        layers += _with_only_keys(document, aliases)
    return Values([*layers, *given.layers], given.assignments) if layers else given


def aliases_by_name(built: BuiltChart) -> dict[str, str]:
    """Return the alias of each dependency that takes its values only under an alias, and not under its own name."""
    keys = set(map(alias_of, built.chart.dependencies))
    aliases: dict[str, str] = {}
    for dependency in built.chart.dependencies:
        name = str(dependency.get("name"))
        if name not in keys:
            aliases.setdefault(name, alias_of(dependency))
    return aliases


def unused_values(
    installed: InstalledChart, documents: Sequence[Document], unseen: Sequence[FieldPath]
) -> Iterator[UnusedValue]:
    """Yield the lists of tolerations in the values that reach no rendered object.

    `unseen` holds the keys of the subcharts that could not be rendered, whose values cannot be checked.
    """
    values = with_umbrella_values(installed.built, installed.values)
    places = {place.path: place for place, _ in toleration_lists(values) if not is_under(place.path, unseen)}
    lists = {key: dig(values.merged, *key) for key in places}
    if not lists:
        return
    rendered: list[Any] = []
    for document in documents:
        if document.may_contain(b"tolerations"):
            rendered += _tolerations_in(document.data)
    written: list[Any] = []
    for entries in lists.values():
        written += entries
    # A probe runs helm again. That is not needed if each toleration is in the output, and only one list has it.
    if all(entry in rendered and written.count(entry) == 1 for entry in written):
        return
    reached = installed.probe(lists)
    unused = [key for key in lists if reached is not None and not reached[key]]
    if reached is None or not unused:
        return
    known = [key for key in toleration_keys(installed) if key not in lists]
    working = [key for key, names in (installed.probe(known) or {}).items() if names]
    aliases = aliases_by_name(installed.built)
    for key in unused:
        if alias := aliases.get(str(key[0])):
            # A YAML anchor may already give the same list to the alias.
            if dig(values.merged, alias, *key[1:]) != lists[key]:
                yield UnusedValue(key, places[key], False, ((alias, *key[1:]),), (), alias)
            continue
        nearest = sorted(working, key=lambda candidate: -_likeness(key, candidate))
        is_documented = key[-1] in _mapping_or_empty(dig(_defaults(installed), *key[:-1]))
        yield UnusedValue(key, places[key], is_documented, tuple(nearest), tuple(filter(reached.get, lists)))


def toleration_keys(installed: InstalledChart) -> list[FieldPath]:
    """Return the values keys that could hold a list of tolerations.

    The keys come from the chart's defaults, from the user's values, and from `.Values` references in the templates.
    """
    built, keys = installed.built, list[FieldPath]([("tolerations",)])
    defaults = built.defaults
    for subchart in built.subcharts.values():  # a library chart's templates read the values of the chart that uses it
        if subchart.chart.is_library:
            defaults = merge(subchart.defaults, defaults)
    for data in (defaults, installed.values.merged):
        keys += [key for key in keys_ending_in("tolerations", data) if _takes_list(dig(data, *key))]
    references: set[str] = set()
    for content in built.contents.values():
        references.update(reference.decode() for reference in _REFERENCE.findall(content))
    keys += [tuple(reference.split(".")) for reference in sorted(references)]
    merged = merge(defaults, installed.values.merged)
    return [key for key in dict.fromkeys(keys) if _takes_list(dig(merged, *key)) and _parent_exists(merged, key)]


def _takes_list(value: Any) -> bool:
    """Return whether a list can replace this value: it is a list, unset, or an empty mapping."""
    return isinstance(value, list) or value in (None, {})


def _parent_exists(values: Any, key: FieldPath) -> bool:
    """Return whether the key's parent mapping exists. Creating the parent could turn on a part of the chart."""
    return isinstance(dig(values, *key[:-1]), dict) and all(isinstance(step, str) for step in key)


def _defaults(installed: InstalledChart) -> Any:
    """Return the defaults that the chart's authors wrote. For a subchart, ignore the umbrella chart's overrides."""
    built = installed.built
    return built.defaults | {alias: subchart.defaults for alias, subchart in built.subcharts.items()}


def _mapping_or_empty(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


@remembered
def _with_only_keys(document: Document, keys: tuple[str, ...]) -> list[Document]:
    """Return a copy of the document with only these top-level keys, or nothing if it has none of the keys."""
    data = {key: document.data[key] for key in keys if key in document.data}
    return [Document("", "", document.origin, None, data)] if data else []


def is_under(key: FieldPath, prefixes: Sequence[FieldPath]) -> bool:
    """Return whether the key can belong to one of these subcharts. A `global` key belongs to every subchart."""
    return any(key[: len(prefix)] == prefix or key[0] == "global" for prefix in prefixes)


def _tolerations_in(data: Any) -> Iterator[Any]:
    """Yield the entries of every list, at any depth, whose key ends in `tolerations`."""
    for key in keys_ending_in("tolerations", data):
        if isinstance(entries := dig(data, *key), list):
            yield from entries


def _likeness(one: FieldPath, other: FieldPath) -> float:
    """Return how similar two keys are in spelling, from 0 to 1."""
    return SequenceMatcher(None, format_field_path(one), format_field_path(other)).ratio()
