"""Maintenance windows: the only times at which taintwise may remove a pod."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from taintwise.model.policy_nodes import Window

_MOST_STEPS = 20


def opens_at(windows: Sequence[Window], now: float) -> float:
    """Return the first time at which every group of windows has an open window.

    Each merged policy has its own group. The result is `now` if the windows are open or there are no windows, and
    infinity if they never open. If the groups seldom or never overlap, the search stops early, and the result is a
    time before which they certainly do not overlap.
    """
    groups: dict[str, list[Window]] = {}
    for window in windows:
        groups.setdefault(window.group, []).append(window)

    # Move forward to the opening of the group that opens last, until no group is closed.
    moment = now
    for _ in range(_MOST_STEPS):
        latest = max((_group_opens_at(group, moment) for group in groups.values()), default=moment)
        if latest <= moment:
            break
        moment = latest
        if moment == math.inf:
            break
    return moment


def _group_opens_at(group: list[Window], moment: float) -> float:
    """Return the start of the group's first window that has not ended by `moment`."""
    return min(_first_start(window, math.floor(moment - window.duration)) for window in group)


def opening_time(moment: float) -> str:
    """Format a result of `opens_at` for a message, for example "2026-03-01 22:00 UTC"."""
    return "an unknown time" if moment == math.inf else datetime.fromtimestamp(moment, UTC).strftime("%F %R UTC")


@lru_cache(maxsize=64)
def _first_start(window: Window, after: int) -> float:
    """Return the window's first start after the Unix time `after`, or infinity if it never starts again."""
    from cronsim import CronSim

    for start in CronSim(window.schedule, datetime.fromtimestamp(after, ZoneInfo(window.time_zone))):
        # When clocks go back, an hour repeats. Asked during the repeat, CronSim returns the start that was in the
        # first pass of that hour. That start is in the past, and would open the window a second time.
        if start.timestamp() > after:
            return start.timestamp()
    return math.inf
