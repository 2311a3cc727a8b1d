"""The flags of `drain`, parsed and checked before any cluster is read."""

from collections.abc import Iterable

from msgspec import Struct

from taintwise.commands.simulate.command import parse_node_selection
from taintwise.commands.simulate.events import NodeSelection
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.selectors import Selector
from taintwise.model.text import encodable, join_words
from taintwise.model.units import Duration, IntOrPercent
from taintwise.reconcile.drain.request import DrainRequest, Harm

_LIMITS = "limits"
# What --accept takes. The other two harms have kubectl's flags: --ignore-daemonsets and --delete-emptydir-data.
ACCEPTABLE_WORDS = (*(harm.value for harm in Harm if harm not in (Harm.DAEMON_SET, Harm.EMPTY_DIR)), _LIMITS)
_LONGEST_REASON = 256  # characters; the reason has to fit into an Event's message


class DrainOptions(Struct, frozen=True, kw_only=True):
    """The parsed flags of `taintwise drain`: which nodes to drain, and how."""

    selection: NodeSelection
    request: DrainRequest  # without the fields that depend on the cluster, such as `nodes`, `user` and `started`
    max_unavailable: IntOrPercent | None
    command: str | None  # of --exec, which makes the drain a rolling upgrade

    @classmethod
    def parse(
        cls,
        nodes: Iterable[str],
        *,
        selector: str | None,
        pool: str | None,
        zone: str | None,
        keep_available: bool,
        accept: Iterable[str],
        max_unavailable: str | None,
        ignore_daemonsets: bool,
        delete_emptydir_data: bool,
        force: bool,
        pod_selector: str,
        wait_for_jobs: bool,
        command: str | None = None,
        reason: str = "",
        undo: bool = False,
        grace_period: int = -1,
        timeout: str = "0s",
        skip_wait_for_delete_timeout: int = 0,
    ) -> "DrainOptions":
        """Parse the flags as the user typed them. Raise InputError if a flag is wrong, or no node is selected."""
        selection = parse_node_selection(tuple(nodes), selector, pool, zone)
        nodes_at_once = None if max_unavailable is None else IntOrPercent.parse(max_unavailable)
        accepted_words = _parse_accepted_words(accept)
        accepted = {Harm(word) for word in accepted_words - {_LIMITS}}
        if ignore_daemonsets:
            accepted.add(Harm.DAEMON_SET)
        if delete_emptydir_data:
            accepted.add(Harm.EMPTY_DIR)
        if force:
            accepted.add(Harm.LOST)
        request = DrainRequest(
            nodes=frozenset(),
            started=0,
            phase="undo" if undo else "drain",
            accepted=frozenset(accepted),
            pod_selector=Selector.parse(pod_selector),
            keep_available=keep_available,
            grace_period=grace_period if grace_period >= 0 else None,
            timeout=Duration.parse(timeout),
            skip_wait_for_delete=max(skip_wait_for_delete_timeout, 0),
            waits_for_jobs=wait_for_jobs,
            ignores_limits=_LIMITS in accepted_words,
            reason=" ".join(encodable(reason).split()),
        )
        # A blank selector matches every node, and nobody means to drain the whole cluster that way.
        if selection.is_empty or (selection.selector and not selection.selector.requirements):
            raise InputError("no node is selected: give node names, -l, --pool or --zone")
        if nodes_at_once and not nodes_at_once.amount:
            raise InputError("--max-unavailable cannot be 0, because no node could be drained")
        if len(request.reason) > _LONGEST_REASON:
            raise InputError(f"--reason has {len(request.reason):,} characters, but the limit is {_LONGEST_REASON}")
        # An unset shell variable gives an empty command, and every node would be drained for nothing.
        if command is not None and not command.strip():
            raise InputError("--exec is empty: give the command that upgrades the node $TAINTWISE_NODE")
        if command and undo:
            raise InputError("--undo cannot be used with --exec, because --undo runs no command")
        return cls(selection=selection, request=request, max_unavailable=nodes_at_once, command=command)


def _parse_accepted_words(accept_flags: Iterable[str]) -> set[str]:
    """Return the words in the values of --accept. Each value is a list such as `pending,limits`."""
    words = set()
    for value in accept_flags:
        for written in value.split(","):
            word = written.strip()
            if not word:
                continue
            if word not in ACCEPTABLE_WORDS:
                choices = join_words(ACCEPTABLE_WORDS, "or", most=len(ACCEPTABLE_WORDS))
                advice = did_you_mean(word, ACCEPTABLE_WORDS) or f": use {choices}"
                raise InputError(f"--accept does not know the outcome {word}{advice}")
            words.add(word)
    return words
