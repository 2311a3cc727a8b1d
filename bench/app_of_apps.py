"""`check` on an Argo CD repository in which an app of apps installs many charts in many environments.

The repository has the shape of lsst-sqre/phalanx:

environments/                  a chart with one Application for each application, and a values-ENV.yaml for each ENV
applications/NAME/             a chart, with a values-ENV.yaml for each environment that installs the application
"""

import os
import shutil
import subprocess
from pathlib import Path

import yaml

from bench.measuring import TAINTWISE, run, side_by_side
from bench.rows import against, expect
from controlplane import tool

_APPLICATIONS = 50  # at scale 1
_ENVIRONMENTS = [f"site-{number}" for number in range(12)]
_STUCK = {"operator": "Exists", "effect": "NoExecute"}  # the planted fault: such a pod never leaves a dead node
_APPLICATION_TEMPLATE = """\
{{- if index .Values.applications "NAME" }}
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: NAME
  namespace: argocd
spec:
  destination: {namespace: NAME, server: "https://kubernetes.default.svc"}
  source:
    repoURL: https://git.invalid/shop/platform.git
    path: applications/NAME
    helm:
      parameters:
        - name: global.host
          value: {{ .Values.name }}.example.com
      valueFiles:
        - values.yaml
        - values-{{ .Values.name }}.yaml
{{- end }}
"""
# What a team runs without taintwise: `helm template` once for each values-ENV.yaml.
_LOOP = """
for file in "$1"/environments/values-*.yaml "$1"/applications/*/values-*.yaml; do
    chart=${file%/*}; "$0" template "${chart##*/}" "$chart" -f "$file" || exit
done
"""


class Platform:
    """The generated repository, with the commands that are timed on the repository."""

    def __init__(self, folder, application_count):
        self._helm = tool("helm")
        self._repository, self._cache = folder / "platform", folder / "platform-cache"
        self._names = [f"app-{number}" for number in range(application_count)]
        self._faulty = set(self._names[::10])
        self._edit_count = 0
        self._write_applications()
        self._write_app_of_apps()

    def check(self):
        def judge(report):
            planted = [f"Application/argocd/{name}" for name in self._faulty]
            expect("the releases with a fault", [finding["release"] for finding in report["findings"]], planted)
            expect("the count of releases", [report["summary"]["releases"]], [len(self._names)])
            expect("the count of unread inputs", [report["summary"]["unread"]], [0])

        settings = f"PATH={Path(self._helm).parent}{os.pathsep}{os.environ['PATH']}", f"TAINTWISE_CACHE={self._cache}"
        return run("env", *settings, *TAINTWISE, "check", self._repository, "-o", "json", judge=judge)

    def check_with_empty_cache(self):
        shutil.rmtree(self._cache, ignore_errors=True)
        return self.check()

    def check_after_an_edit(self):
        """Add the fault to one values file, or remove the fault again. A stale answer then fails the check."""
        self._edit_count += 1
        name = self._names[1]
        self._faulty ^= {name}
        self._write_values(name, self._environments_of(name)[0], replicas=2 + self._edit_count)
        return self.check()

    def helm_loop(self):
        return run("sh", "-c", _LOOP, self._helm, self._repository)

    def _environments_of(self, name):
        """Return the environments that install an application, which are a third of all environments."""
        return _ENVIRONMENTS[self._names.index(name) % 3 :: 3]

    def _write_applications(self):
        (self._repository / "applications").mkdir(parents=True)
        for name in self._names:
            chart = self._repository / "applications" / name
            subprocess.run([self._helm, "create", chart], check=True, capture_output=True)
            for environment in self._environments_of(name):
                self._write_values(name, environment, replicas=2)

    def _write_values(self, name, environment, replicas):
        tolerations = [{"key": "site", "value": environment, "effect": "NoSchedule"}]
        if name in self._faulty and environment == self._environments_of(name)[0]:
            tolerations.append(_STUCK)
        values = {"replicaCount": replicas, "nodeSelector": {"site": environment}, "tolerations": tolerations}
        (self._repository / "applications" / name / f"values-{environment}.yaml").write_text(yaml.safe_dump(values))

    def _write_app_of_apps(self):
        chart = self._repository / "environments"
        (chart / "templates").mkdir(parents=True)
        (chart / "Chart.yaml").write_text(yaml.safe_dump({"apiVersion": "v2", "name": "platform", "version": "1.0.0"}))
        for name in self._names:
            (chart / "templates" / f"{name}.yaml").write_text(_APPLICATION_TEMPLATE.replace("NAME", name))
        for environment in _ENVIRONMENTS:
            installed = {name: environment in self._environments_of(name) for name in self._names}
            values = {"name": environment, "applications": installed}
            (chart / f"values-{environment}.yaml").write_text(yaml.safe_dump(values))


def rows(setting):
    count = round(_APPLICATIONS * setting.scale)
    platform = Platform(setting.folder, count)
    trials = platform.helm_loop, platform.check_with_empty_cache, platform.check, platform.check_after_an_edit
    serial, cold, warm, edited = side_by_side(setting.rounds, *trials)
    yield against(f"check, an app of {count} apps / helm template loop", "s", cold.seconds, serial.seconds, 1)
    yield against("the same when nothing changed", "s", warm.seconds, serial.seconds, 0.15)
    yield against("one values file changed / nothing changed", "s", edited.seconds, warm.seconds, 1.5)
