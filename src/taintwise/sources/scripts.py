"""Finds the commands that set taints in shell scripts, Makefiles, CI workflows and similar files.

taintwise does not run such a file, so the nodes that it checks may lack those taints. The report therefore lists the
file as *unread*, which means "not checked".
"""

import re
from pathlib import PurePath

from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadKind

CAUSE = "a command in this file sets taints, and taintwise does not run commands"

_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".ps1", ".mk", ".service")
_SCRIPT_NAMES = frozenset({"makefile", "gnumakefile", "justfile", "vagrantfile", "jenkinsfile", "tiltfile"})
_DOCUMENTATION_SUFFIXES = frozenset({".md", ".rst", ".adoc", ".txt", ".html"})

# The flags of the kubelet, k3s, RKE2, eksctl, gcloud and az. The `aws eks` commands have `--taints`.
_TAINT_FLAG = re.compile(r"""--(?:register-with-taints|node-taints?|taints)(?![\w-])(?![= ](?:""|'')(?!\S))""")
_KUBECTL = re.compile(r"kubectl|\boc\b", re.IGNORECASE)
_TAINT_SUBCOMMAND = re.compile(r"\staint\s([^#]*)")
# One command of a line. A separator inside `$(...)` does not end the command.
_SIMPLE_COMMAND = re.compile(r"(?:\$\([^()]*\)|[^;&|])+")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# A line that only prints advice. With a pipe or a redirection, the text may be run or may become a configuration file.
_PRINTED_TEXT = re.compile(r"\s*@?(?:echo|printf)\s[^>|;&]*")


def is_script(file: str) -> bool:
    """Return whether a file is named like a shell script or a build file, such as `setup.sh` or `Makefile`."""
    name = PurePath(file).name.lower()
    return name.endswith(_SCRIPT_SUFFIXES) or name in _SCRIPT_NAMES


def unread_script(file: str, text: str) -> Unread | None:
    """Return the report entry for the first command in the text that sets a taint, or else None."""
    if "taint" not in text or _DOCUMENTATION_SUFFIXES.intersection(PurePath(file.lower()).suffixes):
        return None
    command_lines: list[str] = []
    for line_number, line in enumerate(text.splitlines(), start=1):
        command_lines.append(_COMMENT.sub("", line).removesuffix("\\"))
        if line.endswith("\\"):  # the command continues on the next line
            continue
        if _sets_taint(" ".join(command_lines)):
            first_line_number = line_number - len(command_lines) + 1
            hint = "Add the tainted nodes with --cluster, or list their pools in the policy. Then --exclude this file."
            return Unread(kind=UnreadKind.FILE, location=Location(file, first_line_number), cause=CAUSE, hint=hint)
        command_lines = []
    return None


def _sets_taint(command: str) -> bool:
    """Return whether a command line sets a taint. `kubectl taint nodes --all KEY-` only removes a taint."""
    if "taint" not in command or _PRINTED_TEXT.fullmatch(command):
        return False
    if _TAINT_FLAG.search(command):
        return True
    # In `kubectl describe nodes | grep -i taint -A3`, the word "taint" is not an argument of kubectl.
    return any(map(_is_kubectl_adding_taint, _SIMPLE_COMMAND.findall(command)))


def _is_kubectl_adding_taint(command: str) -> bool:
    """Return whether one command, without pipes or other separators, is a `kubectl taint` that may add a taint."""
    kubectl = _KUBECTL.search(command)
    if kubectl is None:
        return False
    for arguments in _TAINT_SUBCOMMAND.findall(command, kubectl.end()):
        words = [word.strip("\"')") for word in arguments.split()]
        removes_taint = any(word.endswith("-") for word in words)
        adds_taint = any(word.endswith(("NoSchedule", "NoExecute")) for word in words)
        # If neither is written out, the taint is in a variable.
        if adds_taint or not removes_taint:
            return True
    return False
