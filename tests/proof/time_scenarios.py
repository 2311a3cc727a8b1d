"""What the real control plane does to pods over time. The simulation has to agree with the cluster, not with these."""

from controlplane import manifests as m
from controlplane import wait_until
from proof.time_bench import GRACE, LONG, SHORT, Scenario

ALL = m.toleration()
K, J = m.taint("k", effect="NoExecute"), m.taint("j", effect="NoExecute")
OUT_OF_SERVICE = m.taint("node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute")


def timed(key, seconds, value=None):
    return m.toleration(key, value, seconds=seconds)


def for_good(key, value=None):
    return m.toleration(key, value, "NoExecute")


def bare(name, *tolerations, **spec):
    return m.pod(name, labels={"app": name}, tolerations=list(tolerations), **spec)


def with_spec(workload, **fields):
    return {**workload, "spec": {**workload["spec"], **fields}}


LEAVES = [timed(m.NOT_READY, SHORT), timed(m.UNREACHABLE, SHORT)]
BOOTS = [m.toleration(key, effect="NoSchedule") for key in (m.NOT_READY, "node.kubernetes.io/network-unavailable")]
TOLERATION_SETS = {
    "blanket": [m.toleration(effect="NoSchedule"), m.toleration(effect="NoExecute")],
    "timed-blanket": [m.toleration(effect="NoSchedule"), m.toleration(seconds=SHORT)],
    "boots": BOOTS + LEAVES,
    "misspelt": BOOTS + [for_good(key) | {"tolerationsSeconds": SHORT} for key in (m.NOT_READY, m.UNREACHABLE)],
    "timed": LEAVES,
}
LOOPS, MOVES = ("loops", SHORT), ("moves", SHORT)


def over_tolerant(event, *outcomes, lasts=SHORT):
    objects = [m.deployment(name, tolerations=tolerations) for name, tolerations in TOLERATION_SETS.items()]
    return Scenario(f"tolerant-{event}", event, objects, dict(zip(TOLERATION_SETS, outcomes, strict=True)), lasts=lasts)


OVER_TOLERANT = [
    over_tolerant("drain", "may-return", "may-return", "moves", "moves", "moves"),
    over_tolerant("fail", "stuck", LOOPS, MOVES, "stuck", MOVES, lasts=GRACE + 2 * SHORT),
    over_tolerant("not-ready", "stuck", LOOPS, LOOPS, "stuck", MOVES, lasts=2 * SHORT),
]

ONE_OF_EACH = [
    Scenario(
        "drain",
        "drain",
        [
            m.deployment("web"),
            m.deployment("clingy", tolerations=[ALL]),
            m.deployment("large", cpu=3),
            m.deployment("guarded"),
            m.pdb("guarded", minAvailable=1),
            m.daemonset("agent"),
            bare("bare"),
        ],
        {
            "web": "moves",
            "clingy": "may-return",
            "large": "pending",
            "guarded": "blocked",
            "agent": "stays",
            "bare": "lost",
        },
        nodes=[{}, {"cpu": 2}],
    ),
    Scenario(
        "fail",
        "fail",
        [m.deployment("web", tolerations=LEAVES), m.statefulset("db", tolerations=LEAVES)],
        {"web": MOVES, "db": ("stuck", SHORT)},
        lasts=GRACE + SHORT,
    ),
    Scenario(
        "taint",
        "taint",
        [
            m.deployment("timed-first", tolerations=[timed("k", SHORT), ALL]),
            m.deployment("timed-last", tolerations=[ALL, timed("k", SHORT)]),
            m.deployment("guarded"),
            m.pdb("guarded", minAvailable=1),
        ],
        {"timed-first": LOOPS, "timed-last": "stays", "guarded": ("moves", 0)},
        taints=(K,),
        lasts=2 * SHORT,
    ),
]


def timers(name, rows, *, event="taint", taints=(K,), first=()):
    """Bare pods, which nothing replaces. A row is a name, tolerations, and the seconds until deletion or None."""
    expected = {app: "stays" if seconds is None else ("lost", seconds) for app, _, seconds in rows}
    objects = [bare(app, *tolerations) for app, tolerations, _ in rows]
    before = (lambda run: run.retaint(add=first)) if first else None
    return Scenario(name, event, objects, expected, nodes=[{}], taints=taints, before=before, lasts=LONG)


EVICTION_ORDER = [
    timers(
        "one-taint",
        [
            ("none", [], 0),
            ("zero", [timed("k", 0)], 0),
            ("negative", [timed("k", -5)], 0),
            ("short-first", [timed("k", SHORT), timed("k", LONG)], SHORT),
            ("long-first", [timed("k", LONG), timed("k", SHORT)], LONG),
            ("blanket-last", [timed("k", SHORT), ALL], SHORT),
            ("blanket-first", [ALL, timed("k", SHORT)], None),
            ("other-value", [for_good("k", "x")], 0),
            ("other-effect", [m.toleration("k", effect="NoSchedule")], 0),
            ("overflows-to-never", [timed("k", 9223372037)], None),
            ("overflows-to-now", [timed("k", 18446744074)], 0),
        ],
    ),
    timers(
        "two-taints",
        [
            ("both-timed", [timed("k", LONG), timed("j", SHORT)], SHORT),
            ("one-timed", [for_good("k"), timed("j", SHORT)], SHORT),
        ],
        taints=(K, J),
    ),
    timers(
        "old-stamp",
        [("timed", [timed("k", LONG)], LONG)],
        event="cordon",
        taints=(),
        first=[K | {"timeAdded": "2020-01-01T00:00:00Z"}],
    ),
    timers(
        "second-taint",
        [
            ("untolerated", [timed("k", LONG)], 0),
            ("shorter", [timed("k", LONG), timed("j", 2)], LONG),
            ("zero", [timed("k", LONG), timed("j", 0)], LONG),
            ("first-timer", [for_good("k"), timed("j", LONG)], LONG),
        ],
        taints=(J,),
        first=[K],
    ),
    timers(
        "swapped",
        [
            ("longer", [timed("k", LONG, "a"), timed("k", 300, "b")], LONG),
            ("for-good", [timed("k", LONG, "a"), for_good("k", "b")], None),
        ],
        taints=(K | {"value": "b"},),
        first=[K | {"value": "a"}],
    ),
    timers(
        "removed",
        [
            ("other-timed", [timed("k", LONG), timed("j", 300)], LONG),
            ("cancelled", [timed("k", LONG), for_good("j")], None),
        ],
        event="untaint",
        first=[K, J],
    ),
    timers(
        "hand-added", [("timed", [timed(m.NOT_READY, LONG)], None)], taints=(m.taint(m.NOT_READY, effect="NoExecute"),)
    ),
]


def owners():
    return [
        m.deployment("web", tolerations=LEAVES),
        with_spec(m.deployment("recreated", tolerations=LEAVES), strategy={"type": "Recreate"}),
        m.job("job", tolerations=LEAVES),
        with_spec(m.job("patient-job", tolerations=LEAVES), podReplacementPolicy="Failed"),
        m.statefulset("db", tolerations=LEAVES),
        m.daemonset("agent", tolerations=LEAVES),
        bare("bare", *LEAVES),
    ]


def shunning(app, key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def _go_out_of_service(run):
    run.plane.kubelet.go_silent(*run.scenario.targets)
    wait_until(lambda: run.observer.landings[run.scenario.targets[0]])


_PROMPT = {"web": MOVES, "recreated": MOVES, "job": MOVES, "agent": "stays", "bare": ("lost", SHORT)}
OWNERS = [
    Scenario(
        "owners-fail",
        "fail",
        owners(),
        _PROMPT | dict.fromkeys(["patient-job", "db"], ("stuck", SHORT)),
        lasts=GRACE + SHORT,
    ),
    Scenario("owners-not-ready", "not-ready", owners(), _PROMPT | {"patient-job": MOVES, "db": MOVES}),
    Scenario(
        "owners-taint",
        "taint",
        [
            m.daemonset("agent"),
            m.daemonset("timed-agent", tolerations=[timed("k", SHORT)]),
            m.statefulset("db"),
            m.deployment("pinned", node="home", tolerations=[timed("k", SHORT)]),
        ],
        {"agent": ("lost", 0), "timed-agent": LOOPS, "db": ("moves", 0), "pinned": LOOPS},
        taints=(K,),
        lasts=2 * SHORT,
    ),
    Scenario(
        "old-pod-in-the-way",
        "fail",
        [
            m.deployment(
                "by-host", tolerations=TOLERATION_SETS["timed-blanket"], affinity=shunning("by-host", m.HOSTNAME)
            ),
            m.deployment("by-zone", tolerations=LEAVES, affinity=shunning("by-zone", m.ZONE)),
        ],
        {"by-host": MOVES, "by-zone": ("pending", SHORT)},
        lasts=GRACE + 2 * SHORT,
    ),
    Scenario(
        "reboot",
        "reboot",
        [m.deployment("web", tolerations=LEAVES), m.statefulset("db", tolerations=LEAVES), m.deployment("patient")],
        {"web": MOVES, "db": MOVES, "patient": "stays"},
        down_for=GRACE + LONG,
        lasts=GRACE + LONG,
    ),
    Scenario(
        "out-of-service",
        "taint",
        [m.statefulset("db"), m.daemonset("agent"), m.deployment("clingy", tolerations=[ALL])],
        {"db": ("moves", 0), "agent": ("lost", 0), "clingy": "stuck"},
        taints=(OUT_OF_SERVICE,),
        before=_go_out_of_service,
    ),
]


def spread_over_hosts(app):
    selector = {"matchLabels": {"app": app}}
    return [{"maxSkew": 1, "topologyKey": m.HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]


BUDGETS_AND_ROOM = [
    Scenario(
        "budgets",
        "drain",
        [
            m.deployment("one-by-one", replicas=3),
            m.pdb("one-by-one", maxUnavailable=1),
            m.deployment("rounded-up", replicas=2),
            m.pdb("rounded-up", minAvailable="51%"),
            m.deployment("twice"),
            m.pdb("twice", maxUnavailable=1),
            m.pdb("again", labels={"app": "twice"}, maxUnavailable=1),
            bare("bare"),
            m.pdb("bare", maxUnavailable=1),
            m.job("job"),
            m.pdb("job", maxUnavailable=1),
            m.deployment("sick"),
            m.pdb("sick", minAvailable=1),
            m.deployment("sick-allowed"),
            m.pdb("sick-allowed", minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"),
            m.deployment("large", replicas=2, cpu="1500m"),
            m.pdb("large", maxUnavailable=1),
        ],
        {
            "one-by-one": ["moves"] * 3,
            "rounded-up": ["blocked"] * 2,
            **dict.fromkeys(["twice", "bare", "job", "sick"], "blocked"),
            "sick-allowed": "moves",
            "large": ["pending", "blocked"],
        },
        nodes=[{}, {"cpu": 1}],
        unready=("sick", "sick-allowed"),
        lasts=LONG,
    ),
    Scenario(
        "room",
        "drain",
        [
            m.deployment("web", replicas=3, cpu=1),
            m.deployment("spread", replicas=2, topologySpreadConstraints=spread_over_hosts("spread")),
            m.deployment("pinned", node="home"),
        ],
        {"web": ["moves", "moves", "pending"], "spread": ["moves", "pending"], "pinned": "may-return"},
        nodes=[{}, {"cpu": 2}],
    ),
    Scenario("cordon", "cordon", [m.deployment("web")], {"web": "stays"}),
    Scenario("pressure", "pressure", [m.deployment("web")], {"web": "stays"}),
    Scenario("no-schedule", "taint", [m.deployment("web")], {"web": "stays"}, taints=(m.taint("k"),)),
    Scenario(
        "untaint",
        "untaint",
        [m.deployment("kept-out")],
        {"kept-out": "moves"},
        nodes=[{"taints": [m.taint("k")]}],
        taints=(m.taint("k"),),
        unready=("kept-out",),
    ),
]


def zone(name, struck, size, outcome, *, excluded=0, **options):
    """A pod on the first of the zone's nodes. The last node of all is in another zone, so that it has a place to go."""
    uncounted = [{"labels": {"node.kubernetes.io/exclude-disruption": ""}}] * excluded
    nodes = [{}] * size + uncounted + [{"zone": "elsewhere"}]
    objects = [m.deployment("web", tolerations=LEAVES)] if outcome else []
    return Scenario(
        name, "not-ready", objects, {"web": outcome} if outcome else {}, nodes=nodes, struck=struck, **options
    )


def failing_first(position):
    """One node fails before the others, and uses up the zone's turn.

    The controller queues a failed node a moment before it works out the zone's state. With a turn in hand, it could
    taint one node in between.
    """

    def fail(run):
        run.plane.kubelet.set_ready(run.scenario.names[position], False)
        wait_until(lambda: run.observer.landings[run.scenario.names[position]])

    return fail


def halted(name, down, size, outcome="stuck", **options):
    return zone(name, down - 1, size, outcome, lasts=TURN + SHORT, before=failing_first(down - 1), **options)


TURN = 50  # seconds between a zone's NoExecute taints, on the planes for HALTED_ZONES and EVERY_NODE
PACED_ZONES = [
    zone("two-of-three", 2, 3, MOVES),
    zone("three-of-six", 3, 6, MOVES),
    zone("three-of-three", 3, 3, MOVES),
    zone("of-fifty-one", 29, 51, None),
]
HALTED_ZONES = [
    halted("two-of-three", 2, 3, MOVES),
    halted("three-of-five", 3, 5),
    halted("excluded", 3, 5, excluded=2),
    halted("eleven-of-twenty", 11, 20),
    halted("of-fifty", 28, 50),
]
EVERY_NODE = Scenario(
    "every-node",
    "not-ready",
    [m.deployment("web", tolerations=[timed(m.NOT_READY, TURN)])],
    {"web": "stuck"},
    struck=2,
    before=failing_first(0),
    lasts=TURN + SHORT,
)
