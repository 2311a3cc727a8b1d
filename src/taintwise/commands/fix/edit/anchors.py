"""Gives a shared value a text of its own before an edit, so that the other users of a YAML anchor do not change.

A *splice* replaces one range of characters in the text.
"""

from taintwise.commands.fix.edit.layout import (
    Splice,
    column,
    indentation,
    indicator_before,
    line_break,
    line_end,
    rearranged,
)
from taintwise.commands.fix.edit.operations import EditError
from taintwise.commands.fix.edit.style import copied_text, joined, key_text, list_offset
from taintwise.commands.fix.edit.syntax import MERGE_KEY, NodeKind, Syntax
from taintwise.model.origins import FieldPath


def unshared(text: str, root: Syntax, path: FieldPath) -> list[Splice]:
    """Return the next text edits that stop the value at `path` from being shared through a YAML anchor or alias.

    The caller applies the splices and calls again, until the result is empty.

    The edits change no value. Raises EditError if a shared value is too large to copy.
    """
    node = root
    for step in path:
        child = node.own_child(step)
        if child is None:
            inherited = node.inherited(step)
            return _overridden(text, node, str(step), inherited.resolved) if inherited else []
        if child.target:
            return _detached(text, child, child.target)
        if child.aliases:
            return anchor_moved(text, child)
        node = child
    return []


def anchor_moved(text: str, owner: Syntax) -> list[Splice]:
    """Return the splices that move an anchor, with a copy of its value, to the anchor's first alias."""
    next_user = owner.aliases[0]
    copy = _copy_for(text, owner, next_user, f"&{owner.anchor}")
    at = text.index(f"&{owner.anchor}", owner.start)
    end = at + len(owner.anchor) + 1
    if text[at - 1] == " ":
        at -= 1
    return [Splice(at, end, ""), *copy]


def _detached(text: str, alias: Syntax, target: Syntax) -> list[Splice]:
    """Return the splices that replace an alias with a copy. A large mapping becomes `<<: *anchor` instead."""
    if _is_small(target) or target.kind is not NodeKind.MAPPING:
        return _copy_for(text, target, alias, "")
    merge = f"{MERGE_KEY}: {text[alias.start : alias.end]}"
    is_block = alias.parent is not None and alias.parent.is_block
    return replaced(text, alias, f"\n  {merge}" if is_block else f"{{{merge}}}")


def _overridden(text: str, mapping: Syntax, key: str, inherited: Syntax) -> list[Splice]:
    """Return the splices that write a merged-in key into the mapping itself, with a copy of its value."""
    _refuse_large(inherited)
    pair = joined(key_text(text, mapping, key), copy_in(text, inherited, mapping))
    return rearranged(text, mapping, [*range(len(mapping.pairs)), pair])


def _copy_for(text: str, original: Syntax, alias: Syntax, anchor: str) -> list[Splice]:
    """Return the splices that replace an alias with a copy of the original, under `anchor` if one is given.

    Raises EditError if the original is too large to copy.
    """
    _refuse_large(original)
    assert alias.parent is not None
    copy = copy_in(text, original, alias.parent)
    return replaced(text, alias, joined(f"{anchor} ", copy) if anchor else copy)


def copy_in(text: str, node: Syntax, holder: Syntax) -> str:
    """Return a copy of a node's text, formatted for a place in the collection `holder`."""
    is_keyed_list = node.kind is NodeKind.SEQUENCE and holder.kind is NodeKind.MAPPING
    return copied_text(text, node, holder.is_block, list_offset(text, holder) if is_keyed_list else 2)


def replaced(text: str, node: Syntax, written: str) -> list[Splice]:
    """Return the splices that put new text in place of a scalar, an alias or a flow collection.

    The new text may have several lines, which are indented here.
    """
    holder = node.parent
    assert holder is not None
    newline = line_break(text, node.start)
    if not holder.is_block:
        written = written.replace("\n", newline + indentation(text, node.start))
        return [Splice(node.start, node.end, written if node.end > node.start else f" {written}")]
    indicator = indicator_before(text, node)
    margin = column(text, indicator if holder.kind is NodeKind.SEQUENCE else holder.children[0].start)
    first, *rest = written.split("\n")
    below = "".join(newline + (" " * margin + line if line else "") for line in rest)
    start = node.start if "#" in text[indicator : node.start] else indicator + 1
    is_only_anchor = first.startswith("&") and " " not in first
    starts_on_next_line = rest and (not first or is_only_anchor)
    if starts_on_next_line:
        # A comment beside the old value stays on its line.
        end = line_end(text, node.end)
        return [Splice(start, end, f" {first}".rstrip() + text[node.end : end] + below)]
    return [Splice(node.start, node.end, (first if node.end > node.start else f" {first}") + below)]


def _is_small(node: Syntax) -> bool:
    """Return whether the node is at most a list of flat entries, so that copying it is a small change."""
    entries = node.children if node.kind is NodeKind.SEQUENCE else [node]
    is_flat = not any(field.children for entry in entries for field in entry.children)
    return is_flat and not any(part.anchor for part in node.descendants() if part is not node)


def _refuse_large(node: Syntax) -> None:
    """Raise EditError if the shared node is too large to copy."""
    if not _is_small(node):
        holder: Syntax | None = node
        while holder is not None and not holder.aliases:
            holder = holder.parent
        anchor = f"the anchor &{holder.anchor}" if holder else "a merge key"
        raise EditError(
            f"the value is shared through {anchor}, so an edit would also change other objects. "
            "Give this workload its own tolerations list"
        )
