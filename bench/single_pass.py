"""`run --once` and descheduler, given the same descheduler policy on 1,000 nodes and 30,000 pods."""

from functools import partial

from bench.measuring import side_by_side
from bench.processes import wait_until_idle
from bench.programs import descheduler_pass, descheduler_policy, taintwise_pass
from bench.rows import Row, against, expect


def rows(setting):
    cluster = setting.live

    def trial(name, make_pass):
        wait_until_idle(cluster.plane.api_server)
        cost = make_pass()
        expect(f"the pods that {name} evicted", cluster.take_evicted(), cluster.truth.violators)
        return cost

    for node_fit, most_time in ((True, 0.3), (False, 0.6)):
        policy = descheduler_policy(setting.folder, {"nodeFit": node_fit})
        work = f"run --once, {len(cluster.truth.violators)} pods, nodeFit {'on' if node_fit else 'off'}"
        ours = partial(trial, "taintwise", partial(taintwise_pass, cluster, policy))
        if not setting.descheduler:
            (cost,) = side_by_side(setting.rounds, ours)
            yield from (Row(f"{work}: time", "s", cost.seconds), Row(f"{work}: memory", "MB", cost.megabytes))
            continue
        theirs = partial(trial, "descheduler", partial(descheduler_pass, setting.descheduler, cluster, policy))
        cost, baseline = side_by_side(setting.rounds, ours, theirs)
        yield against(f"{work} / descheduler: time", "s", cost.seconds, baseline.seconds, most_time)
        yield against(f"{work} / descheduler: memory", "MB", cost.megabytes, baseline.megabytes, 0.15)
