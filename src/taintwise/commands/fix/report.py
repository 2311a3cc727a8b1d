"""Formats the result of `fix` as text, as a shell script of `kubectl patch` commands, and as JSON.

The text starts with the unified diffs of the edited files. `git apply` and `patch -p1` ignore the lines around a diff,
so the whole text can be piped to either program.

`kubectl_flags` are flags such as `--context=prod`. They make a printed command reach the cluster that `fix` read.
"""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import indent

from taintwise.commands.check.report import finding_fields
from taintwise.commands.common.caveats import caveats, with_unread_count
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, Verbatim, caveat_lines, file_lines, paragraphs
from taintwise.commands.fix.result import FileChange, Fix, FixResult, Form, Patch, Unfixed
from taintwise.commands.fix.unified_diff import unified_diff
from taintwise.formats.safe_text import escape_control_characters, safe_to_show
from taintwise.formats.writing import to_json, to_yaml
from taintwise.model.findings import Severity
from taintwise.model.origins import Location
from taintwise.model.text import join_words, plural

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}  # by the first character of a line


def fix_text(result: FixResult, style: Style, kubectl_flags: Sequence[str]) -> str:
    """Return the report for a terminal: the diffs, the fixes, the findings that were not fixed, and a summary."""
    blocks = [_diff_lines(change, style) for change in result.files]
    blocks += [_fix_lines(fix, style, kubectl_flags) for fix in result.fixes]
    for _, group in groupby(result.unfixed, _object_and_reason):
        blocks.append(_unfixed_lines(list(group), style))
    return paragraphs(*blocks, caveat_lines(result, style), [style.paint(_summary(result), "bold")], style=style)


def _object_and_reason(unfixed: Unfixed) -> object:
    """Return the key that groups unfixed findings in the report: the object, its file, and the reason."""
    return unfixed.finding.object, unfixed.finding.location.file, unfixed.reason


def _diff_lines(change: FileChange, style: Style) -> Iterator[str]:
    """Yield the coloured lines of a file's unified diff."""
    for line in unified_diff(change).removesuffix("\n").split("\n"):
        content = line.removesuffix("\r")
        line_end = line[len(content) :]
        colour = _DIFF_COLOURS.get(line[:1], "")
        # Painting escapes control characters, but the diff applies only if its tabs and line ends stay as they are.
        # YAML and JSON can hold few other control characters.
        painted = "\t".join(style.paint_patch(part, colour) for part in content.split("\t"))
        yield Verbatim(painted + line_end)


def _fix_lines(fix: Fix, style: Style, kubectl_flags: Sequence[str]) -> Iterator[str]:
    """Yield the lines that describe one fix, with the patch if the user has to apply one."""
    rules = ",".join(_cleared_rules(fix))
    label = f"fix[{rules}]" if rules else "fix"
    yield f"{style.paint(label, 'green')} {style.paint(fix.object.title, 'bold')}"
    yield from file_lines(Location(fix.file), style)
    for step in dict.fromkeys(fix.steps):
        yield style.wrap(f"{step}.", "   = ")
    if fix.handover:
        yield style.wrap(fix.handover.instruction, "   = ")
        for line in patch_lines(fix.handover, kubectl_flags):
            yield Verbatim(f"     {line}")


def _cleared_rules(fix: Fix) -> list[str]:
    return list(dict.fromkeys(finding.rule for finding in fix.clears))


def _unfixed_lines(group: list[Unfixed], style: Style) -> Iterator[str]:
    """Yield the lines for the findings of one object that were not fixed for the same reason."""
    first = group[0]
    severity = first.finding.severity
    rules = ",".join(unfixed.finding.rule for unfixed in group)
    label = style.paint(f"not fixed[{rules}]", "red" if severity is Severity.ERROR else "yellow")
    yield f"{label} {style.paint(first.finding.object.title, 'bold')} ({severity})"
    yield from file_lines(first.finding.location, style)
    for unfixed in group:
        yield style.wrap(unfixed.finding.message, "   = ")
    yield style.wrap(first.reason, "   = ")
    for pool in first.choices:
        yield Verbatim(f"     {_shell_command(['--allow-pool', pool])}")


def _summary(result: FixResult) -> str:
    """Return the report's last line, such as "Fixed 2 objects in 1 file. 1 finding not fixed."."""
    edit_count = sum(fix.handover is None for fix in result.fixes)
    patch_count = len(result.fixes) - edit_count
    sentences = []
    if edit_count:
        verb = "Fixed" if any(change.written for change in result.files) else "--write would fix"
        sentences.append(f"{verb} {plural(edit_count, 'object')} in {plural(len(result.files), 'file')}.")
    if patch_count:
        sentences.append(f"{plural(patch_count, 'object')} must be changed by you, as shown above.")
    if result.unfixed:
        sentences.append(f"{plural(len(result.unfixed), 'finding')} not fixed.")
    return with_unread_count(" ".join(sentences) or "Nothing to fix.", result.unread)


def patch_lines(patch: Patch, kubectl_flags: Sequence[str] = ()) -> list[str]:
    """Return a patch as lines that the user can copy: a shell command, JSON or YAML."""
    if patch.command:
        return [_shell_command(patch.command, kubectl_flags)]
    if patch.form is Form.EKS_ADDON:
        text = to_json(patch.content)
    elif patch.form is Form.KUSTOMIZE:
        # A Kustomize patch is YAML inside a string, which is readable only as a block scalar.
        [entry] = patch.content["patches"]
        text = to_yaml({"patches": [{"target": entry["target"]}]}) + "  patch: |\n" + indent(entry["patch"], "    ")
    else:
        text = to_yaml(patch.content)
    return [escape_control_characters(line) for line in text.splitlines()]


def _shell_command(words: Sequence[str], kubectl_flags: Sequence[str] = ()) -> str:
    """Return the words quoted for a shell. The flags go after the first two words, which are `kubectl patch`."""
    with_flags = [*words[:2], *kubectl_flags, *words[2:]]
    return shlex.join(escape_control_characters(word) for word in with_flags)


def fix_patches(result: FixResult, kubectl_flags: Sequence[str] = ()) -> str:
    """Return a shell script of `kubectl patch` commands. A change that no such command can make is a comment."""
    lines = []
    for fix in result.fixes:
        lines.append(safe_to_show(f"# {fix.object}: {'. '.join(fix.steps)}."))
        if fix.patch:
            lines += patch_lines(fix.patch, kubectl_flags)
        elif fix.handover:
            lines.append(f"# {safe_to_show(fix.handover.instruction)}")
            lines += [f"# {line}" for line in patch_lines(fix.handover)]
        else:
            lines.append(safe_to_show(f"# kubectl patch cannot make this change. Use --write to edit {fix.file}."))
    for unfixed in result.unfixed:
        comment = f"# Not fixed: {unfixed.finding.rule} on {unfixed.finding.object}. {unfixed.reason}"
        if unfixed.choices:
            comment += f" You can choose {join_words(unfixed.choices, 'or', most=len(unfixed.choices))}."
        lines.append(safe_to_show(comment))
    for title, notes in caveats(result, verbose=True).items():
        lines += [safe_to_show(f"# {title}: {note}") for note in notes]
    return "".join(f"{line}\n" for line in lines)


def fix_json(result: FixResult, kubectl_flags: Sequence[str] = ()) -> str:
    """Return the output of `fix -o json`."""
    body = {
        "fixes": [_fix_fields(fix, kubectl_flags) for fix in result.fixes],
        "files": [_file_fields(change) for change in result.files],
        "unfixed": [_unfixed_fields(unfixed) for unfixed in result.unfixed],
    }
    return json_document(body, result.assumptions, result.unread)


def _fix_fields(fix: Fix, kubectl_flags: Sequence[str]) -> dict[str, object]:
    """Return the JSON object for one fix."""
    tolerations = None
    if fix.tolerations is not None:
        tolerations = [toleration.manifest() for toleration in fix.tolerations]
    return {
        "object": str(fix.object),
        "file": fix.file or None,
        "rules": _cleared_rules(fix),
        "steps": fix.steps,
        "tolerations": tolerations,
        "handover": _patch_fields(fix.handover, kubectl_flags) if fix.handover else None,
    }


def _patch_fields(patch: Patch, kubectl_flags: Sequence[str]) -> dict[str, object]:
    """Return the JSON object for a patch that the user must apply."""
    return {
        "form": patch.form,
        "instruction": patch.instruction,
        "content": patch.content,
        "command": _shell_command(patch.command, kubectl_flags) if patch.command else None,
    }


def _file_fields(change: FileChange) -> dict[str, object]:
    return {"file": change.file, "diff": unified_diff(change), "written": change.written}


def _unfixed_fields(unfixed: Unfixed) -> dict[str, object]:
    return finding_fields(unfixed.finding) | {"reason": unfixed.reason, "choices": unfixed.choices}
