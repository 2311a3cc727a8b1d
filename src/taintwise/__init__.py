"""Check, explain, simulate, fix and enforce Kubernetes taints and tolerations. Start with `load` and `check`."""

import ast
from importlib import import_module
from pathlib import Path

__version__ = "0.1.0"

# The stub is the one list of exports. Each is imported on first use, so that a command pays only for what it calls.
_MODULES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_MODULES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
