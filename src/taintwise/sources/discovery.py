"""Guesses which clusters a repository holds, and which sources belong to each cluster.

A source that defines a cluster, such as a Terraform root module or a folder of Nodes, becomes a *candidate*. A module
gives one candidate for each set of tfvars files. Every other source is a *member*, and joins the candidates that its
path suggests. A member that fits several candidates is only a *possible* source of each.

`check` uses the guess when the policy has no `clusters`, and `init` writes the same guess into a policy.

A source's *outcome* is the result of reading the source: its objects, an error, or None if it has no Kubernetes object.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.pools.nearest import PathIndex
from taintwise.formats.files import STDIN, is_folder
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import OriginKind
from taintwise.sources.environments import are_same_environment, environment_of, is_plain_environment
from taintwise.sources.reader import Outcome, Outcomes, RenderOptions, SourceReader
from taintwise.sources.scan import Source
from taintwise.sources.scripts import is_script
from taintwise.terraform import Settings, var_file_choices

_FOR_EVERY_SET = re.compile(r"common|shared|global|defaults?|base|secrets?")


class Variant(NamedTuple):
    """A root module, as one set of tfvars files evaluates it."""

    source: Source
    label: str  # such as "prod"; empty if the module has only shared files, such as common.tfvars
    var_files: tuple[str, ...]
    outcome: Outcome


@dataclass(eq=False)
class Candidate:
    """A cluster that the repository seems to hold, with its sources."""

    name: str
    environment: str
    path: PurePath  # where it is defined, from the folder that the user named
    location: tuple[str, ...] = ()  # the parts of the same path, made absolute
    outcomes: Outcomes = field(default_factory=dict)
    possible: set[Source] = field(default_factory=set)  # the sources that may belong to another cluster instead
    var_files: tuple[str, ...] = ()
    values_files: dict[Source, Path] = field(default_factory=dict)  # for each chart, such as values-prod.yaml
    has_pools: bool = False
    defined_names: Sequence[str] = ()  # the names that its definition gives to clusters


class _Provided(NamedTuple):
    """What a source says about a cluster's nodes."""

    cluster_names: Sequence[str] = ()  # of the whole clusters that it defines
    has_pools: bool = False  # or Nodes
    has_nodes: bool = False
    is_test_cluster: bool = False  # a kind cluster with no taints, such as a linter's
    extended_names: Sequence[str] = ()  # of the clusters, defined elsewhere, to which it adds pools


def read_variants(outcomes: Outcomes, reader: SourceReader, fewest_sets: int) -> list[Variant]:
    """Evaluate each root module that has pools with each of its sets of tfvars, if it has at least `fewest_sets`."""
    variants = []
    for source, outcome in outcomes.items():
        if source.kind is not OriginKind.TERRAFORM or not isinstance(outcome, ObjectSet):
            continue
        sets = _variable_sets(source, reader)
        if len(sets) < fewest_sets:
            continue
        evaluated = []
        for label, var_files in sets.items():
            evaluated.append(Variant(source, label, var_files, reader.read(source, RenderOptions(var_files=var_files))))
        # Nobody asked for these files, so a file that does not fit the module must not stop the run.
        is_broken = any(isinstance(variant.outcome, InputError) for variant in evaluated)
        if not is_broken and any(has_pools(variant.outcome) for variant in evaluated):
            variants += evaluated
    return variants


def _variable_sets(source: Source, reader: SourceReader) -> dict[str, tuple[str, ...]]:
    """Return a module's tfvars files by environment. Shared files, such as common.tfvars, come first."""
    sets, common = defaultdict(list), []
    for file in var_file_choices(Path(source.path), Settings(reader.boundary, reader.is_excluded)):
        stem = file.name.partition(".tfvars")[0]
        folder = PurePath(os.path.relpath(file.parent, source.path))
        if label := environment_of(folder) or ("" if _FOR_EVERY_SET.fullmatch(stem) else stem):
            sets[label].append(str(file))
        else:
            common.append(str(file))
    if sets:
        return {label: (*common, *files) for label, files in sets.items()}
    return {"": tuple(common)} if common else {}


def _provided_by(outcome: Outcome) -> _Provided:
    """Return the clusters, pools and Nodes that a source defines. A broken definition is reported elsewhere."""
    if not isinstance(outcome, ObjectSet):
        return _Provided()
    definitions = []
    if outcome.others:
        # Imported here so that a check of plain manifests does not pay for the readers.
        from taintwise.decode.pools.kind import is_test_cluster
        from taintwise.decode.pools.readers import read_definitions

        try:
            definitions = read_definitions(outcome.others)
        except InputError:
            return _Provided()
        if definitions and all(map(is_test_cluster, definitions)):
            return _Provided(is_test_cluster=True)
    names = [definition.name for definition in definitions if definition.is_whole]
    has_pools = bool(names or outcome.nodes or any(definition.pools for definition in definitions))
    extended_names = [part.name for part in definitions if part.pools and not part.is_whole]
    return _Provided(names, has_pools, bool(outcome.nodes), extended_names=extended_names)


def has_pools(outcome: Outcome) -> bool:
    """Return whether a source defines any cluster, pool or Node."""
    return _provided_by(outcome).has_pools


def unused_test_clusters(outcomes: Outcomes) -> list[Source]:
    """Return the kind clusters that have no taints, unless another of these sources may have pods to run on them."""
    test_clusters = []
    for source, outcome in outcomes.items():
        if _provided_by(outcome).is_test_cluster:
            test_clusters.append(source)
        if isinstance(outcome, ObjectSet) and _may_run_pods(outcome):
            return []
    return test_clusters


def left_out_note(test_cluster: Source) -> Assumption:
    """Return the note which tells the user that a kind cluster for tests was not checked."""
    message = f"The kind cluster in {test_cluster.path} is not checked, because it seems to be only for tests."
    return Assumption(AssumptionKind.FIXTURES, message)


def _may_run_pods(outcome: Outcome) -> bool:
    """Return whether a source has workloads or Helm releases, or could not be read and so might have some."""
    if not isinstance(outcome, ObjectSet):
        return outcome is not None
    return bool(outcome.declared or outcome.lone_pods or outcome.owned_pods or outcome.releases or outcome.unread)


def _absolute(path: str) -> PurePath:
    """Return the absolute path without `.` and `..`. Symbolic links are not resolved."""
    return PurePath(os.path.normpath(Path(path).absolute()))


class Discovery:
    """Sorts the sources into clusters.

    Attributes:
        clusters: The clusters, each with a unique name. Empty if nothing tells a cluster apart.
        test_clusters: The kind clusters with no taints. They belong to no cluster.
        has_different_pools: Whether the clusters differ in their nodes or pools. If not, one check covers them all.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        variants: Sequence[Variant],
        typed_paths: Sequence[str],
        own_environments: Callable[[Source], Iterable[str]] = lambda _: (),
    ) -> None:
        """`own_environments` names the environments for which a source has files, such as values-prod.yaml."""
        self._roots = [_absolute(path) for path in typed_paths if path != STDIN and is_folder(path)]
        self._own_environments = own_environments
        self._provided = {source: _provided_by(outcome) for source, outcome in outcomes.items()}
        self.clusters: list[Candidate] = []
        self.test_clusters = [source for source in outcomes if self._provided[source].is_test_cluster]

        members = self._add_definitions(outcomes, variants)
        members = self._add_folders_of_nodes(members)
        self._add_undefined_environments(members)
        if self.clusters:
            self._assign(members)
        self._make_names_unique()
        self.has_different_pools = len(set(map(self._pool_sources, self.clusters))) > 1

    def _relative(self, source: Source) -> tuple[PurePath, str]:
        """Return a source's path from the folder that the user named, and the name of that folder."""
        path = _absolute(source.path)
        for root in self._roots:
            if path.is_relative_to(root):
                return path.relative_to(root), root.name
        return PurePath(path.name), ""

    def _environment(self, source: Source) -> str:
        """Return the environment that a source's path suggests, or an empty string."""
        path, root_name = self._relative(source)
        environment = environment_of(path, root_name)
        # In `check clusters/prod clusters/dev`, only the named folders tell the environments apart.
        if not environment and len(self._roots) > 1 and is_plain_environment(root_name.lower(), PurePath()):
            return environment_of(PurePath(root_name))
        return environment

    def _add_definitions(self, outcomes: Outcomes, variants: Sequence[Variant]) -> Outcomes:
        """Add a candidate for each source that defines a whole cluster, and return the other sources."""
        variants_by_source = defaultdict(list)
        for variant in variants:
            variants_by_source[variant.source].append(variant)
        members: Outcomes = {}
        by_identity: dict[object, Candidate] = {}
        named_after_path = []
        for source, outcome in outcomes.items():
            provided = self._provided[source]
            if provided.is_test_cluster:
                continue
            own_variants = variants_by_source[source]
            defines_cluster = any(_provided_by(variant.outcome).cluster_names for variant in own_variants)
            if not (provided.cluster_names or defines_cluster):
                members[source] = outcome
                continue
            path, _ = self._relative(source)
            for variant in own_variants or [Variant(source, "", (), outcome)]:
                environment = variant.label or self._environment(source)
                # Files that name the same cluster, such as eksctl's or Talos's, each hold a part of that cluster.
                identity = (
                    source if source.kind is OriginKind.TERRAFORM else None,
                    environment,
                    *provided.cluster_names,
                )
                if identity in by_identity:
                    by_identity[identity].outcomes[source] = variant.outcome
                    continue
                only_name = provided.cluster_names[0] if len(provided.cluster_names) == 1 else ""
                candidate = Candidate(environment or only_name or path.stem or "main", environment, path)
                candidate.location, candidate.var_files = _absolute(source.path).parts, variant.var_files
                candidate.outcomes[source] = variant.outcome
                candidate.has_pools = True
                candidate.defined_names = (
                    _provided_by(variant.outcome).cluster_names if own_variants else provided.cluster_names
                )
                by_identity[identity] = candidate
                self.clusters.append(candidate)
                if not (environment or only_name):
                    named_after_path.append(candidate)
        for candidate in named_after_path:
            candidate.name = self._distinguishing_name(candidate)
        return members

    def _distinguishing_name(self, candidate: Candidate) -> str:
        """Return the last name in the candidate's path that is not in the path of any other cluster definition.

        For example, `shop/gke/us` beside `shop-staging/gke/us` is called `shop`, as both paths have `gke` and `us`.
        """
        names_in_other_paths: set[str] = set()
        for other in self.clusters:
            if other.path != candidate.path:
                names_in_other_paths.update(other.path.parts)
        if candidate.path.name in names_in_other_paths:
            for folder_name in reversed(candidate.path.parent.parts):
                if folder_name not in names_in_other_paths:
                    return folder_name
        return candidate.name

    def _add_folders_of_nodes(self, sources: Outcomes) -> Outcomes:
        """Add a candidate for each folder of Nodes, and return the other sources.

        Nodes are often a dump of a cluster whose definition is in the input too. So they make a cluster of their own
        only if their environment says so, or if the input has no definition.
        """
        definitions = list(self.clusters)
        by_place: dict[tuple[PurePath, str], Candidate] = {}
        members: Outcomes = {}
        for source, outcome in sources.items():
            environment = self._environment(source) if self._provided[source].has_nodes else ""
            if environment:
                is_own_cluster = all(
                    other.environment and not are_same_environment(environment, other.environment)
                    for other in definitions
                )
            else:
                is_own_cluster = self._provided[source].has_nodes and not definitions and not source.is_named
            if not is_own_cluster:
                members[source] = outcome
                continue
            path, location = self._relative(source)[0], _absolute(source.path)
            if source.kind is OriginKind.FILE:
                path, location = path.parent, location.parent
            key = (PurePath() if environment else location, environment)
            if key not in by_place:
                by_place[key] = Candidate(environment or path.name or "main", environment, path, location.parts)
                by_place[key].has_pools = True
                self.clusters.append(by_place[key])
            by_place[key].outcomes[source] = outcome
        return members

    def _add_undefined_environments(self, members: Outcomes) -> None:
        """Add a candidate for each environment that has members, such as overlays/prod, but no cluster definition.

        If the only definition belongs to no environment, every new candidate uses that definition.
        """
        environments = set()
        for source, outcome in members.items():
            if is_script(source.path):
                continue  # a name such as setup-prod.sh is not enough to make a cluster
            if _may_run_pods(outcome) or self._provided[source].has_pools:
                environment = self._environment(source)
                path, root_name = self._relative(source)
                if environment and is_plain_environment(environment, root_name / path):
                    environments.add(environment)
                environments.update(self._own_environments(source))
        defined = [candidate.environment or candidate.name for candidate in self.clusters]
        undefined = []
        for environment in sorted(environments):
            if not any(are_same_environment(environment, other) for other in defined):
                undefined.append(environment)

        shared = Candidate("", "", PurePath())
        if len(undefined) < len(environments):
            pass  # the members and the definitions use the same names, so the other names are clusters too
        elif len(self.clusters) > 1 or any(candidate.environment for candidate in self.clusters):
            # Names such as `home` and `prod` may mean the same cluster. Only `dev` beside `prod` surely does not.
            is_comparable = all(is_plain_environment(other, PurePath()) for other in defined)
            undefined = [name for name in undefined if is_comparable and is_plain_environment(name, PurePath())]
        elif len(environments) < 2:
            return
        elif self.clusters:
            shared = self.clusters.pop()
        for environment in undefined:
            candidate = Candidate(environment, environment, shared.path, shared.location, dict(shared.outcomes))
            candidate.var_files, candidate.has_pools = shared.var_files, shared.has_pools
            self.clusters.append(candidate)

    def _assign(self, members: Outcomes) -> None:
        """Add each member to the nearest of the candidates that its environment or its path names."""
        all_candidates = PathIndex((candidate.location, candidate) for candidate in self.clusters)
        for source, outcome in members.items():
            if outcome is None:
                continue
            named = self._named_candidates(source)
            index = PathIndex((candidate.location, candidate) for candidate in named) if named else all_candidates
            chosen = index.nearest(_absolute(source.path).parts)
            own_environments = set(self._own_environments(source))
            if not named and not self._is_near_one_folder(source, chosen):
                chosen = self.clusters
            for candidate in chosen:
                candidate.outcomes[source] = outcome
                candidate.has_pools |= self._provided[source].has_pools
                if len(chosen) > 1 and candidate.environment not in own_environments:
                    candidate.possible.add(source)

    def _is_near_one_folder(self, source: Source, nearest: list[Candidate]) -> bool:
        """Return whether a source shares a folder with its nearest candidates, below the folder that the user named."""
        if not nearest or source.path == STDIN:
            return False
        path = _absolute(source.path)
        shared = PurePath(os.path.commonpath([path, PurePath(*nearest[0].location or path.anchor)]))
        if len(self._roots) > 1:
            return any(shared.is_relative_to(root) for root in self._roots)
        return any(root in shared.parents for root in self._roots)

    def _named_candidates(self, source: Source) -> list[Candidate]:
        """Return the candidates of the source's environment, or else those whose name is in the source's path."""
        environment, parts = self._environment(source), self._relative(source)[0].parts
        same, alike, named_in_path = [], [], []
        for candidate in self.clusters:
            if environment and are_same_environment(environment, candidate.environment or candidate.name):
                alike.append(candidate)
                if environment in (candidate.environment, candidate.name):
                    same.append(candidate)
            if candidate.name in parts:
                named_in_path.append(candidate)
        by_path = same or alike or named_in_path
        # Pools that name their cluster belong to that cluster, wherever their file is.
        extended = set(self._provided[source].extended_names)
        all_names = {name for candidate in self.clusters for name in candidate.defined_names}
        if len(extended) == 1 and extended <= all_names - {""}:
            owners = [candidate for candidate in self.clusters if extended.intersection(candidate.defined_names)]
            return [candidate for candidate in by_path if candidate in owners] or owners
        return by_path

    def _make_names_unique(self) -> None:
        """Put a cluster's path before a name that several clusters have, as in `blue-shop` and `green-shop`."""
        counts = Counter(candidate.name for candidate in self.clusters)
        used: Counter[str] = Counter()
        for candidate in self.clusters:
            if counts[candidate.name] > 1:
                candidate.name = "-".join(dict.fromkeys((*candidate.path.parts, candidate.name)))
            used[candidate.name] += 1
            if used[candidate.name] > 1:
                candidate.name += f"-{used[candidate.name]}"
        self.clusters.sort(key=lambda candidate: candidate.name)

    def _pool_sources(self, candidate: Candidate) -> object:
        """Return the sources and tfvars files that define a candidate's nodes and pools, to compare candidates."""
        sources = frozenset(source for source in candidate.outcomes if self._provided[source].has_pools)
        return sources, candidate.var_files
