"""Load the policy files, and load them again whenever they change."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from taintwise.controller.logs import log
from taintwise.model.errors import InputError
from taintwise.model.policy import Policy
from taintwise.policy.reading import load_policy
from taintwise.reconcile import conflicts

# Seconds between two reads. A mounted ConfigMap changes by a swap of symbolic links, which file watches miss.
_EVERY = 0.5


class WatchedPolicyFiles:
    """Holds the last valid policy from the files. While the files are invalid, `refusal` has the error message.

    The constructor raises InputError if the files are invalid at the start.
    """

    def __init__(self, files: Sequence[str]) -> None:
        self.is_valid = True
        self.refusal = ""
        self._files = files
        self._contents = self._read()
        self.policy = self._load()

    async def watch(self, on_change: Callable[[Policy], None]) -> None:
        """Poll the files until cancelled, and call `on_change` with each new valid policy."""
        previous = self._contents
        while True:
            await asyncio.sleep(_EVERY)
            contents = self._read()
            # A half-written file can be a valid policy, so a change counts only when two reads in a row agree.
            if contents == previous and contents != self._contents:
                self._contents = contents
                if self._reload():
                    on_change(self.policy)
            previous = contents

    def _reload(self) -> bool:
        """Load the files again, and return whether they are valid. If not, the previous policy stays."""
        try:
            self.policy, self.is_valid, self.refusal = self._load(), True, ""
            log.info("policy reloaded")
        except InputError as error:
            self.is_valid, self.refusal = False, str(error)
            log.error("policy refused; the last valid policy stays in force", error=str(error))
        return self.is_valid

    def _load(self) -> Policy:
        """Read the policy files, and log each warning about them."""
        loaded = load_policy(self._files)
        for warning in (*loaded.warnings, *conflicts.warnings(loaded.policy)):
            log.warning(warning)
        return loaded.policy

    def _read(self) -> list[bytes | None]:
        """Return the bytes of each file, or None for an unreadable file, so that a change can be detected."""
        return [_contents(Path(file)) for file in self._files]


def _contents(path: Path) -> bytes | None:
    """Return the file's bytes, or None if it is unreadable or not a regular file."""
    try:
        return path.read_bytes() if path.is_file() else None  # a pipe can be read only once
    except OSError:
        return None
