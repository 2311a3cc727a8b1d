"""Only the boundary touches a user's files, so that a new reader cannot forget it.

The test reads the source. To read or list a path that a checked file names, use a method of `Boundary`. A module that
handles only paths that the user typed, or files of taintwise's own, belongs in ALLOWED with its reason.
"""

import ast

import pytest

from support.cli import ROOT

SOURCE = ROOT / "src" / "taintwise"

# These may call `read_typed_path`, and may do nothing else with files.
READS_TYPED_PATHS = {
    "commands/check/baselines.py": "the file of --baseline",
    "commands/snapshot.py": "the dumps that the user names",
    "policy/reading.py": "the files of --policy",
    "sources/manifests.py": "the files that the user names",
    "sources/reader.py": "the files of --values, and those that sources/groups.py allowed the policy to name",
}
# These may write into a temporary folder, and may read nothing.
WRITES_COPIES = {
    "sources/revisions.py": "a copy of a git revision",
    "sources/rendering/programs.py": "the copies that helm and kustomize see",
    "sources/releases/helmfile/program.py": "a helmfile that fills in one values file",
}
ALLOWED = {
    "formats/boundary.py": "the boundary itself",
    "formats/files.py": "the reader that the boundary uses",
    "formats/git.py": "git's own data, which is compared and never printed",
    "formats/read_ahead.py": "the null device",
    "__init__.py": "taintwise's own package data",
    "catalog/tables.py": "taintwise's own package data",
    "commands/check/rules/rule.py": "taintwise's own package data",
    "commands/html/page.py": "taintwise's own package data",
    "formats/atomic_write.py": "the writer that the boundary uses",
    "formats/output_files.py": "the files of --output-file and --write-baseline",
    "processes/": "/proc, the terminal, and the folders that a sandbox allows",
    "cli/console.py": "the null device",
    "commands/diff/loading.py": "a temporary copy of a pipe that the user names",
    "sources/cache/": "the cache",
    "kube/": "the user's kubeconfig, the credentials that it names, and a lock file",
    "controller/": "the policy files of the command line",
    "webhook/": "the certificate files of the command line",
}

FILE_METHODS = {
    *("open", "read_text", "read_bytes", "write_text", "write_bytes", "touch", "symlink_to", "hardlink_to", "unlink"),
    *("glob", "rglob", "iterdir", "walk"),
}
FILE_FUNCTIONS = {
    "os": {"open", "walk", "fwalk", "scandir", "listdir", "replace", "rename", "remove", "unlink", "link", "symlink"},
    "glob": {"glob", "iglob"},
    "shutil": {"copy", "copy2", "copyfile", "copytree", "move", "rmtree", "unpack_archive"},
    "io": {"open", "FileIO"},
    "zipfile": {"ZipFile"},
}
# Objects whose `open`, `walk` or `glob` is not pathlib's.
CHECKED_RECEIVERS = ("boundary", "workspace", "ast")


def file_accesses(source):
    """Yield the line and the name of each use of a function that opens, lists or writes files."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and node.id == "open":
            yield node.lineno, "open"
        elif isinstance(node, ast.ImportFrom):
            forbidden = {"read_typed_path", "replace_file", *FILE_FUNCTIONS.get(node.module, ())}
            yield from ((node.lineno, alias.name) for alias in node.names if alias.name in forbidden)
        elif isinstance(node, ast.Attribute):
            if node.attr == "read_typed_path" or node.attr in FILE_FUNCTIONS.get(ast.unparse(node.value), ()):
                yield node.lineno, node.attr
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in FILE_METHODS:
            receiver = ast.unparse(node.func.value)
            if not receiver.endswith(CHECKED_RECEIVERS):
                yield node.lineno, node.func.attr


def accesses_by_module():
    return {file.relative_to(SOURCE).as_posix(): set(file_accesses(file.read_text())) for file in SOURCE.rglob("*.py")}


def test_no_other_module_touches_files():
    accesses = accesses_by_module()
    faults = []
    for module, found in accesses.items():
        if not module.startswith(tuple(ALLOWED)):
            allowed = {"read_typed_path"} if module in READS_TYPED_PATHS else set()
            if module in WRITES_COPIES:
                allowed |= {"write_bytes", "symlink_to"}
            faults += [f"{module}:{line}: {name}" for line, name in sorted(found) if name not in allowed]
    assert not faults, "Use a Boundary in:\n" + "\n".join(faults)
    in_use = [module for module, found in accesses.items() if found]
    listed = ALLOWED | READS_TYPED_PATHS | WRITES_COPIES
    stale = [entry for entry in listed if not any(name.startswith(entry) for name in in_use)]
    assert not stale


@pytest.mark.parametrize(
    "source",
    [
        "open(name)",
        "path.read_text()",
        "Path(name).write_bytes(b'')",
        "folder.glob('*')",
        "map(os.listdir, folders)",
        "from os import walk",
        "from taintwise.formats.files import read_typed_path as read",
    ],
)
def test_each_way_to_touch_a_file_is_noticed(source):
    assert list(file_accesses(source))
