"""`status` and `explain` on a live cluster of 30,000 pods, beside the command that people would type instead."""

from bench.measuring import TAINTWISE, run, side_by_side
from bench.processes import wait_until_idle
from bench.programs import Controller
from bench.rows import against, expect
from controlplane import tool


def rows(setting):
    cluster = setting.live
    _, namespace, name = min(cluster.truth.stranded).split("/")
    flags = [f"--kubeconfig={cluster.kubeconfig}", "-o", "json"]

    def kubectl():
        cache = f"--cache-dir={setting.folder / 'kubectl-cache'}"
        return run(tool("kubectl"), "get", "pods", "-A", f"--kubeconfig={cluster.kubeconfig}", cache)

    def status():
        return run(*TAINTWISE, "status", *flags, judge=lambda it: expect("a leader", [bool(it["leader"])], [True]))

    def explain():
        def judge(report):
            expect("a stranded pod's feasible nodes", report["feasibleNodes"], ())
            expect("the nodes judged", (node for it in report["groups"] for node in it["nodes"]), cluster.truth.zones)

        pod = f"pod/{name}-5d8f7-00000"
        return run(*TAINTWISE, "explain", pod, "-n", namespace, *flags, exit_code=1, judge=judge)

    with Controller(setting.folder, cluster, evict={"taints": ["example.com/absent"]}) as controller:
        wait_until_idle(controller)
        listed, *ours = side_by_side(setting.rounds, kubectl, status, explain)
    for work, cost in zip(("status", "explain of one pod"), ours, strict=True):
        yield against(f"{work} / kubectl get pods -A", "s", cost.seconds, listed.seconds, 0.5)
