"""The short forms of `taintwise run`: --once, --cleanup and --print-policy.

The long-running controller is `controller.process.run_forever`. This module imports it only where a cluster is needed,
so that a dry run on files loads no HTTP stack.

A *pass* is one run of the controller's logic over all nodes.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from taintwise.controller.options import Options
from taintwise.model.cluster import Cluster
from taintwise.model.errors import ClusterError, InputError
from taintwise.model.policy import Policy
from taintwise.policy.reading import DEFAULT_POLICY_FILE, load_policy, policy_manifest
from taintwise.reconcile import conflicts
from taintwise.reconcile.actions import Action
from taintwise.reconcile.cleanup import clean_up, pools_that_register_gate_taints
from taintwise.reconcile.dry_run import dry_run_once
from taintwise.state.cluster import ClusterState

NO_POLICY_MESSAGE = f"there is no policy. Pass --policy FILE or --watch-policies, or create {DEFAULT_POLICY_FILE}"

Warn = Callable[[str], None]


class PassResult(NamedTuple):
    """What one pass over all nodes did, or would do."""

    actions: list[Action]
    failure: ClusterError | None = None  # raise it only after the actions have been reported


def policy_files_or_default(policy_files: Sequence[str] | None) -> tuple[str, ...]:
    """Return the files of --policy. Without that flag, return taintwise.yaml if it exists."""
    if policy_files:
        return tuple(policy_files)
    if Path(DEFAULT_POLICY_FILE).is_file():
        return (DEFAULT_POLICY_FILE,)
    return ()


def loaded_policy_manifest(options: Options, warn: Warn) -> object:
    """Return the policy that the controller would enforce, as one Policy manifest."""
    policy = _load_policy_files(options, warn)
    return policy_manifest(_with_policy_objects(options, policy, warn))


def is_offline_pass(options: Options, from_files: Cluster, *, cleanup: bool) -> bool:
    """Return whether the files of -f take the place of the cluster.

    With --cleanup, files that hold no Node only declare the pools, and the nodes come from the live cluster.
    """
    return options.dry_run and (bool(from_files.nodes) or not cleanup)


def offline_pass(options: Options, cluster: Cluster, warn: Warn, *, cleanup: bool) -> PassResult:
    """Return what one pass would do to a cluster that was read from files.

    If `cleanup` is true, the pass is that of --cleanup. Raises InputError if the input has no Node, or if there is no
    policy and `cleanup` is false.
    """
    if not cluster.nodes:
        raise InputError("the input has no Node objects, so the controller has nothing to act on")
    _load_policy_files(options, warn)  # only for the warnings: the cluster already has the policy
    if cluster.policy == Policy() and not (options.policy_files or cleanup):
        raise InputError(NO_POLICY_MESSAGE)
    state = ClusterState(cluster)
    if cleanup:
        return PassResult(
            [*dry_run_once(state, time.time(), clean_up), *pools_that_register_gate_taints(state, cluster.pools)]
        )
    return PassResult(dry_run_once(state, time.time()))


def live_pass(options: Options, from_files: Cluster | None, warn: Warn, *, cleanup: bool) -> PassResult:
    """Make one pass over the live cluster. `from_files` gives the policy and the pools, if -f was used.

    The pass changes the cluster unless `options.dry_run` is set. If `cleanup` is true, the pass is that of --cleanup.
    This function also turns off all but critical log messages.
    """
    from taintwise.controller import logs, process

    logs.configure_logs("critical")  # the report and the exit code already say what happened
    declared = from_files or Cluster(policy=_load_policy_files(options, warn))
    declared = replace(declared, policy=_with_policy_objects(options, declared.policy, warn))
    if cleanup:
        actions, failure = process.clean_up(options, declared)
    else:
        actions, failure = process.run_once(options, declared.policy)
    return PassResult(actions, failure)


def _load_policy_files(options: Options, warn: Warn) -> Policy:
    """Read the policy files, and pass each warning about them to `warn`."""
    loaded = load_policy(options.policy_files)
    for warning in (*loaded.warnings, *conflicts.warnings(loaded.policy)):
        warn(warning)
    return loaded.policy


def _with_policy_objects(options: Options, file_policy: Policy, warn: Warn) -> Policy:
    """Return the policy with the cluster's Policy objects merged in, if --watch-policies was given."""
    if not options.watches_policies:
        return file_policy
    from taintwise.controller import logs, process

    logs.configure_logs("critical")
    policy, rejections = process.with_policy_objects(options, file_policy)
    for name, cause in rejections.items():
        warn(f"the latest version of Policy {name} is rejected: {cause}")
    return policy
