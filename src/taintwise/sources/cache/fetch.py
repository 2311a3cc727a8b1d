"""Downloads into the cache, by running helm and git with the user's credentials.

Every address comes from an untrusted repository. So only network schemes are accepted, and no text that a program could
read as an option.
"""

import hashlib
import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from taintwise.formats.files import is_folder, real_path
from taintwise.formats.limits import MAX_DOWNLOAD_SECONDS, MAX_PROGRAM_MEMORY_BYTES, MAX_PROGRAM_OUTPUT_BYTES
from taintwise.model.errors import InputError, SourceError
from taintwise.model.redaction import without_credentials
from taintwise.processes.running import LimitError, ProcessLimits, run_program
from taintwise.sources.cache import module_registry
from taintwise.sources.cache.archives import unpack_archive, unpacked_chart
from taintwise.sources.cache.downloads import (
    WEB_FILE_NAME,
    Download,
    GitRevision,
    RegistryModule,
    RemoteChart,
    WebFile,
    module_download,
)
from taintwise.sources.cache.store import DownloadCache
from taintwise.sources.cache.tag_ranges import highest_tag_in_range

_CHART_REPOSITORY = re.compile(r"(?:https?|oci)://[^\s/-]\S*")
_GIT_URL = re.compile(
    r"(?:https?|ssh|git)://(?:[^\s/@-][^\s/@]*@)?[\w\[][^\s@]*|(?:\w[\w.-]*@)?\w[\w.-]+:(?![:-]|//)\S+"
)
_REVISION = re.compile(r"\w[\w./+@-]*")
_RANGE = re.compile(r"[\w.*^~<>=!|,+ -]+")
_MOST_FILTERED_TAGS = 50
_CHART_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)*")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NO_PLUGINS = {"HELM_NO_PLUGINS": "1", "HELM_PLUGINS": os.devnull}
# The archive must have every file as it is stored, and run no filter that the user has set up.
_AS_STORED = "* -export-ignore -export-subst -filter -ident -text\n"


def fetch(download: Download, store: DownloadCache) -> None:
    """Download a chart, a git revision, a Terraform module or a file, and record the download in the cache.

    Raise SourceError if the server is unreachable or refuses, and InputError if the address is not allowed.
    """
    try:
        with store.scratch() as scratch:
            if isinstance(download, RemoteChart):
                tree = _pull_chart(download, scratch, store)
            elif isinstance(download, GitRevision):
                tree = _pull_revision(download, scratch, store)
            elif isinstance(download, WebFile):
                tree = _pull_file(download, scratch, store)
            else:
                tree = _pull_module(download, scratch, store)
        store.record(download, tree)
    except OSError as error:
        raise InputError(f"cannot write to {store.folder}: {error.strerror}; set TAINTWISE_CACHE") from None


def _pull_chart(chart: RemoteChart, scratch: Path, store: DownloadCache) -> Path:
    """Run `helm pull`, and return the chart's folder in the cache."""
    environment = {**_NO_PLUGINS, "HELM_REPOSITORY_CACHE": str(scratch / "indexes"), "HELM_CACHE_HOME": str(scratch)}
    if not _CHART_NAME.fullmatch(chart.name):
        raise InputError("the chart's name is not valid")
    alias, url = _configured_repository(chart.repository, scratch, environment)
    if not _CHART_REPOSITORY.fullmatch(url):
        raise InputError("a chart is pulled only from an https://, http:// or oci:// address")
    options = [f"--version={chart.version}"] if chart.version else []
    reference = chart.name
    if url.startswith("oci://"):
        reference = f"{url.rstrip('/')}/{chart.name}"
        connection = ["--plain-http"] if chart.is_plain_http or urlsplit(url).hostname in _LOOPBACK else []
        if chart.version.startswith("sha256:"):
            options, reference = [], f"{reference}@{chart.version}"
        elif chart.version == "latest":  # helm takes no tag but a version, and without one pulls the highest
            options = []
        elif chart.tag_filter:
            show = ["helm", "show", "chart", *connection]
            options = [f"--version={_filtered_version(chart, reference, show, scratch, environment)}"]
        elif chart.version:  # an OCI tag has `_` in place of the version's `+`
            options = [f"--version={chart.version.replace('_', '+')}"]
        options += connection
    elif alias:  # helm uses a repository's credentials only under its name
        _run(["helm", "repo", "update", "--", alias], scratch, environment)
        reference = f"{alias}/{chart.name}"
    else:
        options.append(f"--repo={url}")
        # Else helm wants an index of each of the user's repositories, and could pick the credentials of another.
        environment["HELM_REPOSITORY_CONFIG"] = str(scratch / "none.yaml")
    folder = scratch / "pulled"
    folder.mkdir()
    _run(["helm", "pull", f"--destination={folder}", *options, "--", reference], scratch, environment)
    archive = next(filter(Path.is_file, folder.iterdir()), None)
    if archive is None:
        raise SourceError("helm pull did not download an archive")
    return unpacked_chart(archive, store)


def _filtered_version(
    chart: RemoteChart, reference: str, show: list[str], scratch: Path, environment: dict[str, str]
) -> str:
    """Return the highest version in the chart's range whose tag matches the chart's filter.

    helm cannot list tags. So `show` asks for the highest version again and again, without the versions that failed.
    """
    import re2  # the dialect of Flux, which also runs in linear time

    try:
        tag_filter = re2.compile(chart.tag_filter)
    except re2.error:
        raise InputError("semverFilter is not a regular expression") from None
    alternatives = chart.version.split("||")
    for _ in range(_MOST_FILTERED_TAGS):
        metadata = _run([*show, f"--version={'||'.join(alternatives)}", "--", reference], scratch, environment)
        version = re.search(r"(?m)^version: *(\S+)$", metadata)
        if version is None:
            raise SourceError("helm show chart did not print a version")
        if tag_filter.search(version[1].replace("+", "_")):
            return version[1]
        alternatives = [f"{alternative}, !={version[1]}" for alternative in alternatives]
    raise SourceError(f"none of the {_MOST_FILTERED_TAGS} highest versions in the range matches semverFilter")


def _configured_repository(named: str, scratch: Path, environment: dict[str, str]) -> tuple[str, str]:
    """Return a repository's name in the user's `helm repo list`, or an empty string, and its address.

    `named` is an address, or a name written as `@name` or `alias:name`.
    """
    if named.startswith("oci://"):
        return "", named
    try:
        known = json.loads(_run(["helm", "repo", "list", "--output=json"], scratch, environment))
    except SourceError:  # helm 3 fails if there are none
        known = []
    alias = re.fullmatch("(?:@|alias:)(.*)", named)
    for repository in known:
        is_match = repository["name"] == alias[1] if alias else repository["url"].rstrip("/") == named.rstrip("/")
        if is_match:
            return repository["name"], repository["url"]
    if alias:
        raise InputError(f"helm knows no repository {alias[1]}; add it with `helm repo add`")
    return "", named


def _pull_revision(source: GitRevision, scratch: Path, store: DownloadCache) -> Path:
    """Fetch a git revision, and return the folder of its files in the cache."""
    allowed = os.environ.get("GIT_ALLOW_PROTOCOL", "")
    if not (_GIT_URL.fullmatch(source.url) or (source.url.startswith("file:///") and "file" in allowed.split(":"))):
        raise InputError(
            "taintwise pulls git repositories only from https://, http://, ssh://, git:// and user@host:path addresses"
        )
    if not (_RANGE if source.is_range else _REVISION).fullmatch(source.revision):
        raise InputError("the revision must be a branch, a tag, a range of tags or a commit")
    # `file` is reached only through the user's own url.*.insteadOf. A hook of theirs may have set GIT_DIR.
    repository = scratch / "git"
    environment = {"GIT_ALLOW_PROTOCOL": allowed or "https:http:ssh:git:file", "GIT_DIR": str(repository)}

    def git(*arguments: str) -> str:
        """Run git on the temporary bare repository, and return its output."""
        return _run(["git", *arguments], scratch, {**environment, "GIT_TERMINAL_PROMPT": "0"})

    git("init", "--quiet", "--bare", "--template=")
    (repository / "info").mkdir(exist_ok=True)
    (repository / "info" / "attributes").write_text(_AS_STORED)
    revision = source.revision
    if source.is_range:
        tags = re.findall(r"\trefs/tags/(\S+)", git("ls-remote", "--tags", "--refs", "--", source.url))
        if tag := highest_tag_in_range(tags, revision, store):
            revision = f"refs/tags/{tag}"
        elif not _REVISION.fullmatch(revision):  # to Argo CD, `1.x` may also be a branch
            raise SourceError(f"the repository has no tag in the range {revision}")
    try:
        git("fetch", "--quiet", "--depth=1", "--no-tags", "--", source.url, revision)
        commit = "FETCH_HEAD"
    except SourceError:
        # A short commit name cannot be asked for, and a server of plain files gives no part of a history.
        git("fetch", "--quiet", "--tags", "--", source.url, "+refs/heads/*:refs/heads/*", "+HEAD:refs/default")
        commit = "refs/default" if revision == "HEAD" else revision
    git("archive", "--format=tar", f"--output={scratch / 'tree.tar'}", f"{commit}^{{commit}}")
    return unpack_archive(scratch / "tree.tar", store)


def _pull_module(module: RegistryModule, scratch: Path, store: DownloadCache) -> Path:
    """Download a registry module from git or as an archive, and return its folder in the cache."""
    package, folder = module_registry.location_of(module)
    if isinstance(source := module_download(package), GitRevision):
        tree = _pull_revision(source, scratch, store)
    else:
        tree = _pull_file(source if isinstance(source, WebFile) else WebFile(package, is_archive=True), scratch, store)
    inner = next(tree.iterdir(), tree) if folder == "*" else Path(os.path.normpath(tree / folder))
    if not (is_folder(inner) and real_path(inner).is_relative_to(real_path(tree))):
        raise SourceError(f"the module has no folder {folder}")
    return inner


def _pull_file(file: WebFile, scratch: Path, store: DownloadCache) -> Path:
    """Download one file, and return the folder of the cache that holds the file, or an archive's content."""
    tree = scratch / "tree"
    tree.mkdir()
    module_registry.save_file(file.url, tree / WEB_FILE_NAME)
    if file.is_archive:
        return unpack_archive(tree / WEB_FILE_NAME, store)
    with (tree / WEB_FILE_NAME).open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    # The same bytes may also be in the cache as an unpacked archive, under their plain digest.
    return store.add_tree(tree, f"file-{digest}")


def _run(command: list[str], folder: Path, environment: dict[str, str]) -> str:
    """Run helm or git within the download limits, and return its output. Credentials are removed from an error.

    Raise SourceError if the program fails or exceeds a limit, and InputError if the program cannot be started.
    """
    inherited = {name: value for name, value in os.environ.items() if name != "GIT_WORK_TREE"}
    environment = {**inherited, "KUBECONFIG": os.devnull, **environment}
    limits = ProcessLimits(
        seconds=MAX_DOWNLOAD_SECONDS, memory_bytes=MAX_PROGRAM_MEMORY_BYTES, output_bytes=MAX_PROGRAM_OUTPUT_BYTES
    )
    try:
        finished = run_program(command, folder, environment, limits, may_prompt=True)
    except LimitError as error:
        raise SourceError(str(error)) from None
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not on PATH") from None
    except ValueError as error:
        raise InputError(f"cannot run {command[0]}: {error}") from None
    if finished.exit_code:
        output = " ".join((finished.stdout + finished.stderr).decode(errors="replace").split())
        raise SourceError(f"{command[0]} says: {without_credentials(output)[-400:]}")
    return finished.stdout.decode(errors="replace")
