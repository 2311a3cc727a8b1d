"""`check` on one small file, as pre-commit runs it."""

import sys

import yaml

from bench.measuring import TAINTWISE, run, side_by_side
from bench.rows import Row, expect
from controlplane import manifests as m

_BUDGET = 0.3


def rows(setting):
    path = setting.folder / "small.yaml"
    path.write_text(yaml.safe_dump(m.deployment("web", tolerations=[m.toleration(m.UNREACHABLE, effect="NoExecute")])))

    def judge(report):
        expect("the findings in a small file", [each["rule"] for each in report["findings"]], ["never-fails-over"])

    run(*TAINTWISE, "check", path, "-o", "json", judge=judge)
    bare, check = side_by_side(
        5 * setting.rounds, lambda: run(sys.executable, "-c", "pass"), lambda: run(*TAINTWISE, "check", path)
    )
    is_met = check.seconds - bare.seconds <= _BUDGET
    yield Row("check, one small file / python -c pass", "s", check.seconds, bare.seconds, f"{_BUDGET} s more", is_met)
