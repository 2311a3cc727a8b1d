"""`pull`: download the charts, git repositories and Terraform modules that the inputs name.

This is the only command that downloads. The other commands read from the cache that it fills.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import partial

from msgspec import Struct
from msgspec.structs import force_setattr

from taintwise.commands.common.caveats import file_and_line, with_unread_count
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, caveat_lines, paragraphs
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.files import STDIN
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError, SourceError
from taintwise.model.findings import Assumption
from taintwise.model.origins import Location
from taintwise.model.quoted_lines import with_safe_quote
from taintwise.model.redaction import redact_fields
from taintwise.model.results import Result
from taintwise.model.text import join_words, plural
from taintwise.model.unread import Unread
from taintwise.processes.running import worker_threads
from taintwise.sources.cache.downloads import Download
from taintwise.sources.cache.fetch import fetch
from taintwise.sources.cache.store import DownloadCache
from taintwise.sources.inventory import build_inventory
from taintwise.sources.load import PathName, input_paths, path_names, render_options
from taintwise.sources.policy_files import PolicySources
from taintwise.sources.reader import SourceReader
from taintwise.sources.revisions import load_version


class PullStatus(StrEnum):
    """What happened to one source."""

    PULLED = "pulled"
    CACHED = "cached"
    FAILED = "failed"  # the source is unreachable, or refuses
    INVALID = "invalid"  # the address is not allowed, or the download is not safe to unpack


class Pulled(Struct, frozen=True):
    """One chart, git repository or Terraform module, and what happened to it."""

    source: str
    status: PullStatus
    location: Location  # the first place that names the source
    reason: str = ""

    def __post_init__(self) -> None:
        """Remove credentials from the text that a report will show."""
        redact_fields(self, "source", "reason")
        force_setattr(self, "location", with_safe_quote(self.location))


class PullResult(Result, frozen=True, kw_only=True):
    """What `pull` did. `cache` is the folder that holds the downloads."""

    cache: str
    downloads: tuple[Pulled, ...]
    errors: tuple[InputError, ...] = ()  # broken files, which may name more sources
    unread: tuple[Unread, ...] = ()  # what `check` will still be unable to read
    assumptions: tuple[Assumption, ...] = ()

    def count(self, status: PullStatus) -> int:
        """Return how many sources have this status."""
        return sum(download.status is status for download in self.downloads)


_PARALLEL_DOWNLOADS = 4


def pull(
    *paths: PathName | Iterable[PathName],
    revisions: Sequence[str] = (),
    policy: PathName | Iterable[PathName] = (),
    exclude: Sequence[str] = (),
    values: Sequence[PathName] = (),
    set_values: Sequence[str] = (),
    var_files: Sequence[PathName] = (),
    run_helmfile: bool = False,
    progress: Callable[[Pulled], None] | None = None,
) -> PullResult:
    """Download the charts, git repositories and Terraform modules that the files name, and those that they name.

    `revisions` are git revisions of the repository, `REV` or `REV:PATH`, as `diff` takes them. The other arguments
    are those of `load`. An exact version is pulled once; a range or a branch is pulled each time.
    A source that fails does not stop the others: the result says so.
    """
    files = input_paths(*paths) or ["."]
    if STDIN in files:
        raise InputError(
            "pull reads its input more than once, so it cannot read standard input. Pass a file or a folder"
        )
    policy_files = path_names(policy)
    options = render_options(values, set_values, var_files)

    def read(cache: DownloadCache, revision_path: str | None, revision_policy: list[str]) -> Inventory:
        """Load the inputs, so that the cache records every download that they name."""
        inputs = [revision_path] if revision_path else files
        reader = SourceReader(PodTemplateCache(), cache, run_helmfile)
        policies = PolicySources(policy_files or revision_policy)
        return build_inventory(inputs, None, policies, path_names(exclude), options, reader)

    # A download can name further sources, so the inputs are read again until a round downloads nothing.
    results: dict[tuple[str, ...], Pulled] = {}
    while True:
        # While the inputs are read, the cache notes each source that it is asked for.
        cache = DownloadCache()
        inventory = read(cache, None, [])
        for revision in path_names(revisions):
            load_version(revision, partial(read, cache))
        wanted = {}
        for download, location in cache.requested.items():
            if download.key not in results:
                wanted[download.key] = (download, location)

        with worker_threads(_PARALLEL_DOWNLOADS) as pool:
            for key, pulled in zip(wanted, pool.map(partial(_pull_source, cache), wanted.values()), strict=True):
                results[key] = pulled
                if progress:
                    progress(pulled)
        if not any(results[key].status is PullStatus.PULLED for key in wanted):
            break
    downloads = tuple(sorted(results.values(), key=lambda pulled: pulled.source))
    return PullResult(cache=str(cache.folder), downloads=downloads, errors=inventory.errors, unread=inventory.unread)


def _pull_source(cache: DownloadCache, wanted: tuple[Download, Location]) -> Pulled:
    """Download one source into the cache, unless that exact version is already there."""
    download, location = wanted
    if download.is_pinned and cache.find(download, location):
        return Pulled(str(download), PullStatus.CACHED, location)
    try:
        fetch(download, cache)
    except SourceError as error:
        cache.record_failure(download)
        return Pulled(str(download), PullStatus.FAILED, location, str(error))
    except InputError as error:
        cache.record_failure(download)
        return Pulled(str(download), PullStatus.INVALID, location, error.cause)
    return Pulled(str(download), PullStatus.PULLED, location)


_STATUS_WORDS = {
    PullStatus.PULLED: "pulled",
    PullStatus.CACHED: "already in the cache",
    PullStatus.FAILED: "failed",
    PullStatus.INVALID: "rejected",
}


def pulled_line(pulled: Pulled, style: Style) -> str:
    """Return the line that is printed as soon as one source is done."""
    place = f" ({file_and_line(pulled.location)})" if pulled.location.file else ""
    problem = f"{place}: {pulled.reason}" if pulled.reason else ""
    label = style.paint(f"{pulled.status:7}", "red" if pulled.reason else "green")
    return style.wrap(pulled.source + problem, f"{label} ") + "\n"


def pull_summary(result: PullResult, style: Style) -> str:
    """Return the text that is printed after the last source."""
    counts = []
    for status, words in _STATUS_WORDS.items():
        count = result.count(status)
        if count:
            counts.append(f"{count:,} {words}")
    summary = "Nothing to pull: the input refers to no remote chart, git repository or Terraform module."
    if counts:
        summary = f"{plural(len(result.downloads), 'source')}: {join_words(counts)}. The cache is in {result.cache}."
    text = paragraphs(
        caveat_lines(result, style), [style.paint(with_unread_count(summary, result.unread), "bold")], style=style
    )
    # A blank line sets the summary apart from the lines about each source.
    return f"\n{text}" if counts else text


def pull_json(result: PullResult) -> str:
    """Return the result of `pull` as JSON."""
    downloads = [
        {
            "source": download.source,
            "status": download.status,
            "file": download.location.file or None,
            "line": download.location.line or None,
            "reason": download.reason or None,
        }
        for download in result.downloads
    ]
    return json_document({"cache": result.cache, "downloads": downloads}, result.assumptions, result.unread)
