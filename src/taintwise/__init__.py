"""Check, explain, simulate, fix and enforce Kubernetes taints and tolerations. Start with `load` and `check`."""

import ast
from importlib import import_module
from pathlib import Path

__version__ = "0.2.0"


def _read_exports() -> dict[str, str]:
    """Return the module of each public name. The type stub, `__init__.pyi`, is the only list of those names."""
    modules = {}
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                modules[alias.name] = statement.module
    return modules


_MODULES = _read_exports()
__all__ = sorted(_MODULES)


def __dir__() -> list[str]:
    """List the public names for `dir(taintwise)`, including the names that are not imported yet."""
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    """Import a public name when it is first used, so that a command loads only the code that it calls."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
