"""`check` on 100 Flux releases of one chart, beside a loop of `helm template`."""

import os
import shutil
import subprocess
from pathlib import Path

import yaml

from bench.measuring import TAINTWISE, run, side_by_side
from bench.rows import against, expect
from controlplane import tool

_LOOP = 'for file in "$2"/*.yaml; do name=${file##*/}; "$0" template "${name%.yaml}" "$1" -f "$file" || exit; done'


class Fleet:
    def __init__(self, folder, count):
        self._helm, self._count = tool("helm"), count
        self._repository, self._values = folder / f"fleet-{count}", folder / f"values-{count}"
        self._cache = folder / f"cache-{count}"
        for each in (self._repository, self._values):
            each.mkdir(exist_ok=True)
        subprocess.run([self._helm, "create", self._repository / "web"], check=True, capture_output=True)
        for number in range(count):
            own = _values(number)
            (self._values / f"app-{number}.yaml").write_text(yaml.safe_dump(own))
            (self._repository / f"app-{number}.yaml").write_text(yaml.safe_dump(_release(f"app-{number}", own)))

    def check(self):
        def judge(report):
            planted = [f"HelmRelease/shop/app-{number}" for number in range(0, self._count, 10)]
            expect("the releases with a fault", [each["release"] for each in report["findings"]], planted)
            expect("the count of releases", [report["summary"]["releases"]], [self._count])

        settings = f"PATH={Path(self._helm).parent}{os.pathsep}{os.environ['PATH']}", f"TAINTWISE_CACHE={self._cache}"
        return run("env", *settings, *TAINTWISE, "check", self._repository, "-o", "json", judge=judge)

    def check_anew(self):
        shutil.rmtree(self._cache, ignore_errors=True)
        return self.check()

    def helm_loop(self):
        return run("sh", "-c", _LOOP, self._helm, self._repository / "web", self._values)


def rows(setting):
    fleet = Fleet(setting.folder, count := round(100 * setting.scale))
    serial, cold, warm = side_by_side(setting.rounds, fleet.helm_loop, fleet.check_anew, fleet.check)
    yield against(f"check, {count} releases / helm template loop", "s", cold.seconds, serial.seconds, 0.7)
    yield against("the same when nothing changed", "s", warm.seconds, serial.seconds, 0.15)


def _values(number):
    tolerations = [{"key": "team", "value": f"team-{number}", "effect": "NoSchedule"}]
    stuck = [{"operator": "Exists", "effect": "NoExecute"}] * (number % 10 == 0)
    return {"replicaCount": 2, "nodeSelector": {"team": f"team-{number}"}, "tolerations": tolerations + stuck}


def _release(name, values):
    chart = {"spec": {"chart": "./web", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}}
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"chart": chart, "values": values},
    }
