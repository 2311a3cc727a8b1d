"""Writes baseline files, and hides the findings that a baseline has recorded.

A baseline lets a team accept today's findings, and fail CI only for new findings. An entry identifies a finding by its
file, object, component and rule, and not by its line. The entry also records the severity and the causes (see
`causes`), so a finding is reported again if it becomes more severe or gets a new cause.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import replace

from taintwise.formats.documents import dig
from taintwise.formats.files import STDIN_NAME, read_typed_path
from taintwise.formats.output_files import refuse_planted_link, write_output
from taintwise.formats.streams import documents_in
from taintwise.model.errors import InputError
from taintwise.model.findings import RESTRICT_RULE, Assumption, AssumptionKind, BaselineEntry, CheckResult, Finding
from taintwise.model.text import encodable

FileNamer = Callable[[str], str]  # converts a finding's file path to the name that the baseline stores

_OLD_BASELINE = Assumption(
    AssumptionKind.OLD_BASELINE,
    "The baseline has entries from taintwise 0.1.0. They do not record which tolerations, taints or pools caused a "
    "finding, so they can hide a new cause. To update the entries, run `taintwise check` with --write-baseline.",
)


def entry_of(finding: Finding, name_file: FileNamer) -> BaselineEntry:
    """Return the baseline entry that records a finding."""
    return BaselineEntry(
        file=name_file(finding.source_file),
        object=encodable(str(finding.object)),
        rule=finding.rule,
        severity=finding.severity,
        component=finding.workload.component if finding.workload else "",
        causes=finding.causes,
    )


def without_known(result: CheckResult, baseline: Iterable[BaselineEntry], name_file: FileNamer) -> CheckResult:
    """Return the result without the recorded findings. Each entry hides at most one finding.

    `name_file` converts a finding's path to the name that the baseline stores. The new result counts the hidden
    findings in `baselined`, and lists the entries that no longer occur in `stale`.
    """
    unused = defaultdict(list)
    for entry in sorted(baseline):
        unused[_identity(entry)].append(entry)

    # An object can have several findings of one rule, one in each cluster. Pair the unchanged findings first, so that
    # a finding that has changed cannot use up the entry of one that has not.
    new = [(finding, entry_of(finding, name_file)) for finding in result.findings]
    assumptions = result.assumptions
    for is_match in (BaselineEntry.__eq__, _is_no_worse):
        unmatched: list[tuple[Finding, BaselineEntry]] = []
        for finding, current in new:
            matching = [entry for entry in unused[_identity(current)] if is_match(entry, current)]
            if not matching:
                unmatched.append((finding, current))
                continue
            unused[_identity(current)].remove(matching[0])
            if not matching[0].causes and _OLD_BASELINE not in assumptions:
                assumptions += (_OLD_BASELINE,)
        new = unmatched

    # The entry of a finding that has become worse still occurs, so it is not stale.
    for _, current in new:
        del unused[_identity(current)][:1]
    # A finding in a file that was not checked may still be there.
    unread_files = {name_file(entry.location.file) for entry in result.unread if entry.location.file}
    stale = sorted(entry for entry in chain.from_iterable(unused.values()) if entry.file not in unread_files)
    findings = tuple(finding for finding, _ in new)
    baselined = len(result.findings) - len(findings)
    return replace(result, findings=findings, baselined=baselined, stale=tuple(stale), assumptions=assumptions)


def _identity(entry: BaselineEntry) -> tuple[str, ...]:
    """Return the fields that say which finding an entry is about."""
    return entry.file, entry.object, entry.component, entry.rule


def _is_no_worse(recorded: BaselineEntry, current: BaselineEntry) -> bool:
    """Return whether the current finding is no more severe than the recorded finding, and has no new cause."""
    if current.severity.rank < recorded.severity.rank:
        return False
    if recorded.causes:
        return Counter(current.causes) <= Counter(recorded.causes)
    # Version 0.1.0 recorded no causes. Of two breaches of `restrict`, there is no telling which one the team accepted.
    return current.rule != RESTRICT_RULE or len(current.causes) <= 1


_VERSION = 1


def _file_namer(baseline: Path) -> Callable[[str], str]:
    """Return a function that makes a path relative to the baseline's folder.

    Such paths do not depend on the working folder, or on where the repository was cloned.
    """
    folder = baseline.resolve().parent

    def name_file(file: str) -> str:
        """Return the path relative to the baseline's folder. An empty name and standard input are unchanged."""
        if file in ("", STDIN_NAME):
            return file
        return encodable(Path(os.path.relpath(Path(file).resolve(), folder)).as_posix())

    return name_file


def _read_baseline(file: Path) -> tuple[BaselineEntry, ...]:
    """Return the entries of a baseline file, or raise InputError if the file is not a baseline."""
    documents = list(documents_in(read_typed_path(str(file)), str(file)))
    if len(documents) != 1 or not isinstance(dig(documents[0].data, "baseline"), list):
        raise InputError("this file is not a baseline; create a baseline with --write-baseline", str(file))
    (document,) = documents
    if document.data.get("version") != _VERSION:
        raise document.error(f"this taintwise version reads only baselines of version {_VERSION}", ("version",))
    return document.convert(document.data["baseline"], tuple[BaselineEntry, ...], ("baseline",))


def apply_baseline(result: CheckResult, file: str | os.PathLike[str]) -> CheckResult:
    """Return the result with only the findings that are not in the baseline file.

    The baseline's entries that no longer occur are listed in the result's `stale`.

    Raises InputError if the file is not a baseline.
    """
    return without_known(result, _read_baseline(Path(file)), _file_namer(Path(file)))


def write_baseline(result: CheckResult, file: str | os.PathLike[str]) -> None:
    """Record the result's findings in a baseline file.

    Raises InputError instead of overwriting a file that is not a baseline.
    """
    path = Path(file)
    refuse_planted_link(path)
    if path.is_file() and path.stat().st_size:
        _read_baseline(path)  # raises if the file holds something else
    name_file = _file_namer(path)
    # One entry on each line, so that a review shows what was added and merges rarely conflict.
    entries = sorted(entry_of(finding, name_file) for finding in result.findings)
    lines = ",".join(f"\n  {json.dumps(msgspec.to_builtins(entry))}" for entry in entries)
    write_output(path, f'{{"version": {_VERSION}, "baseline": [{lines}\n]}}\n')
