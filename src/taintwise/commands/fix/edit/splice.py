"""Turns one operation, such as setting a field, into splices of the text.

A *splice* replaces one range of characters. In this module, a *node* is a value in the YAML or JSON syntax tree, and
not a Kubernetes node.
"""

from taintwise.commands.fix.edit.anchors import anchor_moved, copy_in, replaced, unshared
from taintwise.commands.fix.edit.layout import Splice, column, line_end, rearranged, shifted
from taintwise.commands.fix.edit.operations import EditError, MoveField, Operation, Rearrange, RemoveField, SetField
from taintwise.commands.fix.edit.style import entry_text, joined, key_text, list_text, quote_of, scalar_text, value_text
from taintwise.commands.fix.edit.syntax import NodeKind, Syntax
from taintwise.model.origins import FieldPath, format_field_path


class _RemoveOriginal(RemoveField, frozen=True):
    """The second half of a move. The field's comments were copied with the field, so they are removed too."""


def find(root: Syntax, path: FieldPath) -> Syntax | None:
    """Return the node at this path, following aliases and merge keys, or None if there is no such node."""
    node = root
    for step in path:
        child = node.child(step)
        if child is None:
            return None
        node = child.resolved
    return node


def preparation(text: str, root: Syntax, base: FieldPath, operation: Operation) -> list[Splice]:
    """Return the splices that must come first, so that the operation changes no value that a YAML anchor shares."""
    paths = [operation.path]
    if isinstance(operation, MoveField):
        # A move changes the two mappings, and leaves the moved value as it is.
        paths = [operation.path[:-1], operation.to[:-1]]
    for path in paths:
        if splices := unshared(text, root, (*base, *path)):
            return splices
    node = find(root, (*base, *operation.path))
    if node is not None and isinstance(operation, Rearrange):
        for position, entry in enumerate(node.children):
            anchored = [part for part in entry.descendants() if part.aliases]
            if anchored and position not in operation.entries:
                return anchor_moved(text, anchored[0])
    return []


def splices_for(text: str, base: Syntax, operation: Operation) -> list[Splice]:
    """Return the splices for an operation whose path starts at `base`."""
    mapping, name = _field(base, operation.path)
    match operation:
        case SetField():
            return _set(text, mapping, name, operation)
        case RemoveField():
            order = [at for at, (key, _) in enumerate(mapping.pairs) if key.resolved.value != name]
            return rearranged(text, mapping, order, comments_moved=isinstance(operation, _RemoveOriginal))
        case MoveField():
            return _moved(text, mapping, name, *_field(base, operation.to))
        case Rearrange():
            return _rearranged(text, mapping, name, operation)


def remainder(base: Syntax, operation: Operation) -> tuple[Operation, ...]:
    """Return the operations that are left after `splices_for`.

    A move is a copy and then a separate removal, because the two places may overlap.
    """
    if not isinstance(operation, MoveField):
        return ()
    (mapping, _), (destination, new_name) = _field(base, operation.path), _field(base, operation.to)
    if _is_rename(destination, new_name, mapping):
        return ()
    if _moves_whole(destination, new_name, mapping):
        return (_RemoveOriginal(operation.path),)
    return (RemoveField(operation.path),)


def _moves_whole(destination: Syntax, new_name: str, mapping: Syntax) -> bool:
    """Return whether the field's lines can move as they are, with their comments."""
    return mapping.is_block and destination.is_block and destination.own_child(new_name) is None


def _is_rename(destination: Syntax, new_name: str, mapping: Syntax) -> bool:
    """Return whether a move only changes the key: the field stays in its mapping, and the new name is not in use."""
    return destination is mapping and destination.own_child(new_name) is None


def _field(base: Syntax, path: FieldPath) -> tuple[Syntax, str]:
    """Return the mapping that holds the field at this path, and the field's name.

    Raises EditError if there is no such mapping.
    """
    mapping = find(base, path[:-1])
    if mapping is None or mapping.kind is not NodeKind.MAPPING:
        raise EditError(f"the file has no mapping that could hold {format_field_path(path)}")
    return mapping, str(path[-1])


def _with_pair(text: str, mapping: Syntax, name: str, value: str) -> list[Splice]:
    """Return the splices that add a key and its value at the end of a mapping."""
    return rearranged(text, mapping, [*range(len(mapping.pairs)), joined(key_text(text, mapping, name), value)])


def _set(text: str, mapping: Syntax, name: str, operation: SetField) -> list[Splice]:
    """Return the splices that set a field, with the same quotes as the old value or the keys."""
    present = mapping.own_child(name)
    if present is None:
        return _with_pair(text, mapping, name, value_text(text, mapping, operation.value))
    if present.is_block:
        raise EditError(f"{name} is a list or a mapping, but must be a single value")
    quote = quote_of(text, present) or quote_of(text, mapping.children[0])
    return replaced(text, present, scalar_text(operation.value, quote))


def _moved(text: str, mapping: Syntax, name: str, destination: Syntax, new_name: str) -> list[Splice]:
    """Return the splices that rename a field, or copy it to its destination."""
    position = mapping.position(name)
    if position is None:
        raise EditError(f"{name} comes from a YAML merge key (<<), so an edit would also change other objects")
    key, value = mapping.pairs[position]
    placeholder = destination.own_child(new_name)
    if _is_rename(destination, new_name, mapping):
        return [Splice(key.body, key.end, scalar_text(new_name, quote_of(text, key)))]
    if _moves_whole(destination, new_name, mapping):
        lines = shifted(text[key.end : line_end(text, max(key.end, value.end))], -column(text, key.start))
        return rearranged(text, destination, [*range(len(destination.pairs)), scalar_text(new_name) + lines])
    written = copy_in(text, value, destination)
    written = joined(f"&{value.anchor} ", written) if value.anchor else written
    if placeholder is not None:
        return replaced(text, placeholder, written)
    return _with_pair(text, destination, new_name, written)


def _rearranged(text: str, mapping: Syntax, name: str, operation: Rearrange) -> list[Splice]:
    """Return the splices that rearrange a list, or write a new list if the field is absent or empty."""
    present = mapping.own_child(name)
    if present is not None and (entries := present.resolved).kind is NodeKind.SEQUENCE and entries.children:
        order = [entry if isinstance(entry, int) else entry_text(text, entries, entry) for entry in operation.entries]
        return rearranged(text, entries, order)
    written = list_text(text, mapping, [entry for entry in operation.entries if not isinstance(entry, int)])
    return _with_pair(text, mapping, name, written) if present is None else replaced(text, present, written)
