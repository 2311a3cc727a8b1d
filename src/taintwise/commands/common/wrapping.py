"""Wraps a line of text at words, without breaking a path or a command that the user will copy.

`textwrap` cannot do this: it counts colour codes as text, and it breaks a command at any space. A word or a command
that is wider than the terminal gets a line of its own. The terminal then folds that line, and copies it as one line.
"""

import re

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# A word and the spaces before it. Text in quotes, backticks or braces is one word, such as `{key: gpu}`.
_WORD = re.compile(r"""( *)((?:`[^`]*`|\{[^{}]*\}|(?<!\w)"[^"]{0,60}"|(?<!\w)'[^']{0,200}'(?!\w)|[^ ])+)""")
_PROGRAMS = frozenset({"kubectl", "helm", "helmfile", "kustomize", "terraform", "terragrunt", "tofu", "git", "flux"})
# "taintwise" also starts many sentences, so only one of these words after it makes a command.
_TAINTWISE_COMMAND = re.compile(
    "check|fix|diff|explain|simulate|matrix|snapshot|drain|run|status|override|init|pull|rules|schema|export"
)
# A message has no markup, so a command ends at punctuation, or before one of these English words.
_SENTENCE_GOES_ON = re.compile(
    "a|an|the|and|or|but|so|to|if|is|are|was|has|does|did|can|cannot|could|may|will|would|for|from|in|on|of|with|"
    "without|that|which|when|because|then|again|first|instead|as|at|by|shows|prints|lists|writes|reports|says|failed"
)


def wrap_line(text: str, width: int, lead: str = "", indent: str = "") -> list[str]:
    """Return the lines that `text` fills at this width. The first line starts with `lead`, the others with `indent`."""
    if _visible_length(lead + text) <= width:
        return [lead + text]
    lines = []
    line = lead
    for position, (spaces, piece) in enumerate(_unbreakable_pieces(text)):
        if position > 0 and _visible_length(line + spaces + piece) > width:
            lines.append(line)
            line = indent + piece
        else:
            line += spaces + piece
    return [*lines, line]


def without_colour(text: str) -> str:
    """Return the text without its colour codes."""
    return _COLOUR_CODE.sub("", text)


def _visible_length(text: str) -> int:
    return len(without_colour(text))


def _unbreakable_pieces(text: str) -> list[tuple[str, str]]:
    """Split the text into words and whole commands. Each piece comes with the spaces before the piece."""
    words: list[tuple[str, str]] = _WORD.findall(text)
    plain_words = [without_colour(word) for _, word in words]
    pieces: list[tuple[str, str]] = []
    is_in_command = False
    for position, (spaces, word) in enumerate(words):
        plain = plain_words[position]
        if is_in_command and _continues_command(plain_words[position - 1], plain):
            spaces_before, command = pieces[-1]
            pieces[-1] = (spaces_before, command + spaces + word)
        else:
            pieces.append((spaces, word))
            is_in_command = _starts_command(plain_words[position : position + 2])
        # A dot alone is the current folder, as in `taintwise check . --write`.
        if plain.endswith((".", ",", ";", ":", ")")) and plain not in (".", ".."):
            is_in_command = False
    return pieces


def _continues_command(previous: str, word: str) -> bool:
    """Return whether a word still belongs to the command before it. A flag's value does, even in `-n a`."""
    if word.startswith("("):
        return False
    takes_a_name = previous in ("-n", "--namespace", "-f", "-l", "pod", "node", "nodes")
    return (takes_a_name and len(word) == 1) or not _SENTENCE_GOES_ON.fullmatch(word.rstrip(".,;:"))


def _starts_command(words: list[str]) -> bool:
    """Return whether a command starts with these two words, such as `kubectl get` or `taintwise check`."""
    program = words[0].removeprefix("(")
    if program == "taintwise":
        return bool(_TAINTWISE_COMMAND.fullmatch(words[-1].rstrip(".,;:)")))
    return program in _PROGRAMS
