"""`load` and `load_objects`: read files, folders, a live cluster or Python dicts into an Inventory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.files import STDIN
from taintwise.formats.streams import documents_in
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.model.origins import OriginKind
from taintwise.sources.inventory import build_inventory
from taintwise.sources.manifests import gather_templated
from taintwise.sources.policy_files import PolicySources
from taintwise.sources.reader import RenderOptions, SourceReader
from taintwise.sources.scan import Source

if TYPE_CHECKING:
    from taintwise.sources.live.deployed_policy import DeployedPolicy

PathName = str | PathLike[str]
_OBJECTS_NAME = "<objects>"  # takes the place of a file name for `load_objects`


def load(
    *paths: PathName | Iterable[PathName],
    policy: PathName | Iterable[PathName] = (),
    cluster: bool = False,
    kubeconfig: PathName | None = None,
    context: str | None = None,
    namespace: str | None = None,
    exclude: Sequence[str] = (),
    values: Sequence[PathName] = (),
    set_values: Sequence[str] = (),
    var_files: Sequence[PathName] = (),
    progress: Callable[[str, int, int | None], None] | None = None,
    run_helmfile: bool = False,
    installation: str | None = None,
) -> Inventory:
    """Read files and folders (`-` is standard input). With no paths, read the kubeconfig's cluster.

    An empty list of paths raises InputError, so that a glob which matches nothing does not read a cluster instead.

    `cluster` reads the live cluster too, and lays the files over it.
    `policy` names the policy files, and is taintwise.yaml in the working folder by default. Any Policy among the inputs
    is added. If there is no policy at all, the policy that is deployed in a live cluster is used.
    `installation` names a deployed controller, whose policy then takes the place of taintwise.yaml.
    `namespace` is where to look if RBAC hides the rest of the cluster.
    `values` and `set_values` are for Helm charts, and `var_files` is for Terraform.
    `run_helmfile` lets the user's own helmfile program fill in its templates, which can run commands.

    A broken file does not stop the others from being read: it is in the result's `errors`. An empty input or a
    missing helm is in the result's `unread`, marked `is_broken`.
    """
    files = input_paths(*paths)
    policies = PolicySources(path_names(policy))
    options = render_options(values, set_values, var_files)
    templates = PodTemplateCache()
    reader = SourceReader(templates, may_run_helmfile=run_helmfile)
    live_objects = None
    context_name = ""
    if cluster or not files:
        live_objects, deployed_policy, context_name = _read_cluster(
            kubeconfig, context, namespace, installation, progress, templates
        )
        policies.add_deployed(deployed_policy)
    elif installation is not None:
        raise InputError("--installation needs a live cluster; add --cluster")
    inventory = build_inventory(files, live_objects, policies, path_names(exclude), options, reader)
    # Only the last part of each path is kept, because a report is often passed on to other people.
    input_names = tuple("standard input" if file == STDIN else Path(file).absolute().name for file in files)
    return msgspec.structs.replace(inventory, context=context_name, input_names=input_names)


def load_objects(
    objects: Iterable[Mapping[str, Any]] | Mapping[str, Any], *, policy: PathName | Iterable[PathName] = ()
) -> Inventory:
    """Read Kubernetes objects that are already in memory, such as the result of `yaml.safe_load_all`.

    The objects are read as if they were piped to standard input, so a List is unpacked and a Policy among them
    applies. A location has the file `<objects>`, and its line is the object's position, counted from 1.
    Raise InputError if there is no object, or if an object is broken.
    """
    templates = PodTemplateCache()
    contents = gather_templated(documents_in(_as_json_lines(objects), _OBJECTS_NAME, OriginKind.STDIN), templates)
    if contents is None:
        raise InputError("nothing to load: there is no Kubernetes object in the list")
    reader = _MemoryReader(templates, contents)
    inventory = build_inventory(
        [STDIN], None, PolicySources(path_names(policy)), (), render_options((), (), ()), reader
    )
    if inventory.errors:
        raise inventory.errors[0]
    return inventory


class _MemoryReader(SourceReader):
    """A reader that returns the given objects in place of standard input."""

    def __init__(self, templates: PodTemplateCache, contents: ObjectSet) -> None:
        super().__init__(templates)
        self._memory_contents = contents

    def read(self, source: Source, arguments: RenderOptions) -> ObjectSet | InputError | None:
        """Return the in-memory objects for standard input. Read any other source as usual."""
        if source.path == STDIN:
            return self._memory_contents
        return super().read(source, arguments)


def _as_json_lines(objects: Iterable[Mapping[str, Any] | None] | Mapping[str, Any]) -> bytes:
    """Return the objects as JSON, one on each line. This also copies them, so the caller may change them later."""
    if isinstance(objects, Mapping):
        objects = [objects]
    lines = []
    for position, manifest in enumerate(objects, start=1):
        if manifest is None:
            lines.append(b"")  # an empty YAML document
            continue
        if not isinstance(manifest, Mapping):
            raise InputError(f"expected an object as a dict, found {type(manifest).__name__}", _OBJECTS_NAME, position)
        # An API client may leave out the kind of a list's items. Such an object must not be skipped in silence.
        if not manifest.get("kind"):
            raise InputError("this object has no kind", _OBJECTS_NAME, position)
        try:
            lines.append(msgspec.json.encode(dict(manifest)))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"this object cannot be written as JSON: {error}", _OBJECTS_NAME, position) from None
    return b"\n".join(lines)


def path_names(*paths: PathName | Iterable[PathName]) -> list[str]:
    """Flatten paths and lists of paths into a list of strings."""
    names = []
    for path_or_list in paths:
        if isinstance(path_or_list, str | PathLike):
            names.append(fspath(path_or_list))
        else:
            names.extend(fspath(path) for path in path_or_list)
    return names


def input_paths(*paths: PathName | Iterable[PathName]) -> list[str]:
    """Flatten a function's input paths, as `path_names` does. Raise InputError if only empty lists were given."""
    names = path_names(*paths)
    if paths and not names:
        raise InputError("nothing to read: the list of paths is empty")
    return names


def render_options(
    values: Sequence[PathName], set_values: Sequence[str], var_files: Sequence[PathName]
) -> RenderOptions:
    """Return the options for rendering Helm charts and Terraform modules."""
    return RenderOptions(tuple(path_names(values)), tuple(path_names(set_values)), tuple(path_names(var_files)))


def _read_cluster(
    kubeconfig: PathName | None,
    context: str | None,
    namespace: str | None,
    installation: str | None,
    progress: Callable[[str, int, int | None], None] | None,
    templates: PodTemplateCache,
) -> tuple[ObjectSet, "DeployedPolicy", str]:
    """Return the live cluster's objects, the policy of the controller that runs there, and the context's name."""
    # Imported here because the HTTP stack takes longer to load than a small file takes to check.
    from taintwise.kube.config.kubeconfig import load_client_config
    from taintwise.sources.live.api_server import read_live
    from taintwise.sources.live.deployed_policy import DeployedPolicy
    from taintwise.sources.live.installations import read_installations
    from taintwise.sources.live.pod_events import add_pod_events

    contents = ObjectSet()
    target = load_client_config(fspath(kubeconfig) if kubeconfig else None, context)
    contents.assumptions += read_live(target, lambda document: contents.add(document, templates), namespace, progress)
    add_pod_events(target, contents)
    deployed_policy = DeployedPolicy(
        read_installations(target, installation, contents.nodes), is_named=installation is not None
    )
    return contents, deployed_policy, target.context
