"""Collects the results of one run of `fix`, and writes the edited files at the end."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from taintwise.commands.fix.edit.operations import EditError
from taintwise.commands.fix.edit.source_file import MAX_EDITED_BYTES, SourceFile
from taintwise.commands.fix.result import FileChange, Fix, Unfixed
from taintwise.formats.boundary import Boundary
from taintwise.model.findings import Finding


@dataclass
class Workspace:
    """The open files, the fixes and the unfixed findings of one run. Edits stay in memory until `finish`."""

    boundary: Boundary
    fixes: list[Fix] = field(default_factory=list)
    unfixed: list[Unfixed] = field(default_factory=list)
    _files: dict[Path, SourceFile] = field(default_factory=dict)

    def can_open(self, name: str) -> bool:
        """Return whether the file can be read again for editing: it is a regular file of at most MAX_EDITED_BYTES."""
        return self.boundary.is_file(Path(name)) and Path(name).stat().st_size <= MAX_EDITED_BYTES

    def open(self, name: str) -> SourceFile:
        """Return the file for editing. All links to one file give the same object. Raises EditError."""
        real = Path(name).resolve()
        if real not in self._files:
            self._files[real] = SourceFile(name, self.boundary)
        return self._files[real]

    def refuse(self, findings: Iterable[Finding], reason: object) -> None:
        """Record these findings as not fixed, because their edit cannot be made."""
        self.unfixed += [Unfixed(finding, f"The file was not edited: {reason}.") for finding in findings]

    def finish(self, write: bool) -> list[FileChange]:
        """Return the changed files, and save them if `write` is set.

        A file that cannot be written does not stop the other files. Its fixes are recorded as not made.
        """
        changes = []
        for source in self._files.values():
            if source.text == source.original:
                continue
            try:
                if write:
                    source.write()
            except EditError as error:
                failed_fixes = [fix for fix in self.fixes if fix.file == source.name and not fix.handover]
                for fix in failed_fixes:
                    self.fixes.remove(fix)
                    self.refuse(fix.clears, error)
            else:
                changes.append(FileChange(source.name, source.original, source.text, written=write))
        return changes
