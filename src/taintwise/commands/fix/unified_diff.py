"""Writes a file's change as a unified diff that `git apply` and `patch -p1` accept, without leaking secrets.

The lines around a toleration may be env values or a chart's passwords. A hunk therefore has three lines of context only
if they are all harmless. `git apply` needs one line after the change, so that line and the changed lines are always
printed. If one of those holds a credential, the credential is hidden, and the diff no longer applies.
"""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from pathlib import Path

from taintwise.commands.fix.result import FileChange
from taintwise.formats.safe_text import escape_control_characters
from taintwise.model.redaction import HIDDEN, without_credentials

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_Edit = tuple[int, int, int, int]  # the start and the end of the old lines, and then of the new lines
_MOST_CONTEXT = 3
_SECRET_HIDDEN = "# A secret is hidden in this diff, so `git apply` cannot use the diff. Use --write instead.\n"


class _Matcher(SequenceMatcher[str]):
    """A SequenceMatcher that stays fast on a file of many similar manifests, where difflib takes quadratic time.

    The lines that occur exactly once in each version cut the file into sections, which difflib compares one by one.
    """

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        """Match the sections between unique lines one at a time, which is fast on large files."""
        blocks: list[Match] = []
        old_start, new_start = 0, 0
        section_ends = [*_unique_line_positions(self._old, self._new), (len(self._old), len(self._new))]
        for old_end, new_end in section_ends:
            old, new = self._old[old_start:old_end], self._new[new_start:new_end]
            matches = [Match(0, 0, len(old))] if old == new else SequenceMatcher(None, old, new).get_matching_blocks()
            for match in matches:
                if match.size:
                    _append_block(blocks, Match(old_start + match.a, new_start + match.b, match.size))
            old_start, new_start = old_end, new_end
        # difflib expects an empty block at the end.
        return [*blocks, Match(old_start, new_start, 0)]


def _append_block(blocks: list[Match], block: Match) -> None:
    """Append a block of equal lines, or extend the last block if the new block continues it."""
    if blocks:
        last = blocks[-1]
        if (last.a + last.size, last.b + last.size) == (block.a, block.b):
            blocks[-1] = Match(last.a, last.b, last.size + block.size)
            return
    blocks.append(block)


def _unique_line_positions(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the old and new position of each line that occurs once in both versions, skipping lines that moved up."""
    old_counts, new_counts = Counter(old), Counter(new)
    new_positions = {line: position for position, line in enumerate(new)}
    last_new_position = -1
    for old_position, line in enumerate(old):
        if old_counts[line] == new_counts[line] == 1 and new_positions[line] > last_new_position:
            last_new_position = new_positions[line]
            yield old_position, last_new_position


def _header_name(file: str) -> str:
    """Return a file's name as a diff's header writes it: relative to the working folder where that is possible."""
    path = Path(file)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    name = path.as_posix().lstrip("/")
    # A tab marks the end of a name that has spaces.
    return escape_control_characters(name) + ("\t" if " " in name else "")


def unified_diff(change: FileChange) -> str:
    """Return the unified diff of a file's change. The file's own line ends are kept."""
    name = _header_name(change.file)
    old, new = _LINE.findall(change.before), _LINE.findall(change.after)
    lines = [f"--- a/{name}\n", f"+++ b/{name}\n"]
    hunks: list[str] = []
    matcher = _Matcher(old, new)
    edits = [opcode[1:] for opcode in matcher.get_opcodes() if opcode[0] != "equal"]
    for group in _grouped(edits, old):
        hunks += _hunk_lines(group, old, new)
    shown = [_without_secrets(line) for line in hunks]
    lines += [line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in shown]
    if shown != hunks:
        lines.append(_SECRET_HIDDEN)
    return "".join(lines)


def _grouped(edits: list[_Edit], old: list[str]) -> list[list[_Edit]]:
    """Group the edits into hunks. Two edits share a hunk if the context lines around them could overlap."""
    groups: list[list[_Edit]] = []
    previous_end = 0
    for edit in edits:
        between = old[previous_end : edit[0]]
        is_near = len(between) <= 2 * _MOST_CONTEXT and _count_harmless_lines(between) == len(between)
        if groups and (is_near or len(between) <= 1):
            groups[-1].append(edit)
        else:
            groups.append([edit])
        previous_end = edit[1]
    return groups


def _hunk_lines(edits: list[_Edit], old: list[str], new: list[str]) -> list[str]:
    """Return one hunk: its header, the edits, and as much context as is safe to print."""
    old_start, old_end = edits[0][0], edits[-1][1]
    above, below = old[max(old_start - _MOST_CONTEXT, 0) : old_start], old[old_end : old_end + _MOST_CONTEXT]
    # `patch` expects as many lines above as below, except at the start and the end of the file.
    size = min(_count_harmless_lines(above[::-1]), _count_harmless_lines(below) if below else _MOST_CONTEXT)
    # Both programs take a hunk with no line below it to be the end of the file.
    above, below = above[len(above) - size :], below[: max(size, 1)]
    body = [f" {line}" for line in above]
    position = old_start
    for start, end, new_start, new_end in edits:
        body += [f" {line}" for line in old[position:start]]
        body += [f"-{line}" for line in old[start:end]]
        body += [f"+{line}" for line in new[new_start:new_end]]
        position = end
    body += [f" {line}" for line in below]
    old_range = _range(old_start - len(above), old_end + len(below))
    new_range = _range(edits[0][2] - len(above), edits[-1][3] + len(below))
    return [f"@@ -{old_range} +{new_range} @@\n", *body]


def _range(start: int, end: int) -> str:
    """Return a range as a hunk's header writes it. An empty range names the line before it."""
    return f"{start + 1},{end - start}" if end > start else f"{start},0"


# A line that has no value: it is blank, has only brackets, or opens a mapping or a list.
_NO_VALUE = re.compile(r"""[\s\[\]{},-]*+(?:["']?[\w./-]++["']?:[\s\[\]{},]*+)?""")
_HARMLESS_FIELD = re.compile(
    r"""[\s-]*+["']?(?:key|operator|effect|tolerationSeconds|apiVersion|kind|name|namespace|app|replicas|image"""
    r"""|hostNetwork|priorityClassName|restartPolicy|maxSkew|topologyKey|whenUnsatisfiable)["']?: *+[^\s@]*+\s*"""
)
_SCALAR = r"""(?:"(?:[^"\\]|\\.)++"|'[^']++'|(?!(?:true|false|null)\b)[^\s"'\[\]{},|>#][^,}\r\n]*+)"""
_SECRET_FIELD = re.compile(
    r"""(?<![\w-])(?!existing)([\w-]*(?:password|passwd|passphrase|secret|token|credentials?|[\w-]key)(?<!topologyKey)"""
    rf"""["']?: *+){_SCALAR}""",
    re.IGNORECASE,
)
# An env entry in one-line JSON or flow-style YAML.
_ENV_VALUE = re.compile(rf"""(\bname["']?: *+{_SCALAR}, *+["']?value["']?: *+){_SCALAR}""")
_ENV_VALUE_BEFORE_NAME = re.compile(rf"""(\{{ *+["']?value["']?: *+){_SCALAR}(?=, *+["']?name\b)""")
# A command-line flag or a variable, such as `--password=abc` or `API_TOKEN=abc`.
_SECRET_ASSIGNMENT = re.compile(
    r"""((?:password|passwd|passphrase|secret|token|credentials?|[_-]key)=)[^\s"',\]}]++""", re.IGNORECASE
)


def _count_harmless_lines(lines: list[str]) -> int:
    """Return how many lines at the start of the list have no value, or only a field known as safe, such as `effect`."""
    for count, line in enumerate(lines):
        if not (_NO_VALUE.fullmatch(line) or _HARMLESS_FIELD.fullmatch(line)):
            return count
    return len(lines)


def _without_secrets(line: str) -> str:
    """Return a line that must be printed, with env values, passwords and credentials in addresses hidden."""
    line = _ENV_VALUE.sub(rf"\1{HIDDEN}", line)
    line = _ENV_VALUE_BEFORE_NAME.sub(rf"\1{HIDDEN}", line)
    line = _SECRET_ASSIGNMENT.sub(rf"\1{HIDDEN}", line)
    return without_credentials(_SECRET_FIELD.sub(rf"\1{HIDDEN}", line))
