"""`load`: files, folders and live clusters become an Inventory."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike, fspath
from pathlib import Path

from taintwise.inputs.clusters import build_clusters
from taintwise.inputs.discovery import discover
from taintwise.inputs.objects.contents import Contents
from taintwise.inputs.objects.templates import Templates
from taintwise.inputs.policies import DEFAULT_POLICY_FILE, is_policy, merge_policies, policy_documents
from taintwise.inputs.reading import read_source
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError

PathName = str | PathLike[str]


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
) -> Inventory:
    """Read files and folders (`-` is standard input), or with no paths the kubeconfig's cluster.

    `cluster` lays the files over the live cluster. The policy is `policy` and any Policy among the inputs, else
    taintwise.yaml in the working folder. `namespace` is where to look if RBAC hides the rest of the cluster.
    `values` and `set_values` are for Helm charts, and `var_files` for Terraform.

    A broken file does not stop the others from being read: it is in the result's `errors`.
    """
    files, policy_files = _names(*paths), _names(policy)
    named = [document for file in policy_files for document in policy_documents(file)]
    default = policy_documents(DEFAULT_POLICY_FILE) if not named and Path(DEFAULT_POLICY_FILE).is_file() else []
    templates = Templates()
    parts, passed_over, errors = [], [], []
    if cluster or not files:
        parts.append(_read_cluster(kubeconfig, context, namespace, progress, templates))
    for source in discover(files, (*exclude, *merge_policies(named or default).policy.exclude)):
        try:
            part = read_source(source, templates)
        except InputError as error:
            errors.append(error)
        else:
            parts += [part] if part else []
            passed_over += [] if part else [source.path]
    contents = Contents.joined(parts)
    already = {Path(file).resolve() for file in policy_files}
    found = [each for each in contents.others if is_policy(each) and Path(each.origin.file).resolve() not in already]
    clusters = build_clusters(contents, merge_policies([*found, *named] or default))
    return Inventory(clusters=tuple(clusters), passed_over=tuple(passed_over), errors=tuple(errors))


def _names(*groups: PathName | Iterable[PathName]) -> list[str]:
    return [fspath(path) for group in groups for path in ([group] if isinstance(group, str | PathLike) else group)]


def _read_cluster(
    kubeconfig: PathName | None,
    context: str | None,
    namespace: str | None,
    progress: Callable[[str, int, int | None], None] | None,
    templates: Templates,
) -> Contents:
    # Imported here because the HTTP stack takes longer to load than a small file takes to check.
    from taintwise.inputs.live import read_live
    from taintwise.kube.kubeconfig import load_target

    contents = Contents()
    target = load_target(fspath(kubeconfig) if kubeconfig else None, context)
    contents.assumptions += read_live(target, lambda document: contents.add(document, templates), namespace, progress)
    return contents
