"""How the cost of `check` grows with the cluster, with the number of distinct pod shapes, and with other input."""

from bench.generator import Size
from bench.measuring import TAINTWISE, run, side_by_side
from bench.releases import Fleet
from bench.rows import against, expect

_MANY_SHAPES = Size(replicas=3, apart=True)
_PAIRS = {
    "10x nodes and pods": (Size().scaled(0.1), Size()),
    "10x shapes": (Size(replicas=30, apart=True), _MANY_SHAPES),
    "10x nodes, pods and shapes": (_MANY_SHAPES.scaled(0.1), _MANY_SHAPES),
}
_POOL_MODULE = """
variable "name" {}
resource "aws_eks_node_group" "this" {
  cluster_name    = "main"
  node_group_name = var.name
  taint {
    key    = "team"
    value  = var.name
    effect = "NO_SCHEDULE"
  }
}
"""


def rows(setting):
    sizes = list(dict.fromkeys(size for pair in _PAIRS.values() for size in pair))
    costs = dict(zip(sizes, side_by_side(setting.rounds, *(setting.dump(size).check for size in sizes)), strict=True))
    for work, (small, large) in _PAIRS.items():
        yield against(f"check, {work}: time", "s", costs[large].seconds, costs[small].seconds, 12)
        yield against(f"check, {work}: memory", "MB", costs[large].megabytes, costs[small].megabytes, 12)
    others = {
        "YAML, to 30,000 pods": lambda share: setting.dump(Size(1000, 30_000).scaled(share), "yaml").check,
        "Terraform, to 1,000 module calls": lambda share: _terraform(setting, round(1000 * share * setting.scale)),
        "releases, to 300": lambda share: Fleet(setting.folder, round(300 * share * setting.scale)).check_anew,
    }
    for work, trial in others.items():
        small, large = side_by_side(setting.rounds, trial(0.1), trial(1))
        yield against(f"check, 10x {work}", "s", large.seconds, small.seconds, 12)


def _terraform(setting, count):
    root = setting.folder / f"terraform-{count}"
    (root / "pool").mkdir(parents=True)
    (root / "pool" / "main.tf").write_text(_POOL_MODULE)
    calls = (f'module "pool_{at}" {{\n  source = "./pool"\n  name = "team-{at}"\n}}\n' for at in range(count))
    (root / "main.tf").write_text('resource "aws_eks_cluster" "main" {\n  name = "main"\n}\n' + "".join(calls))

    def judge(report):
        expect("the count of pools", [report["summary"]["pools"]], [count])
        expect("the findings where every pool is tainted", (it["rule"] for it in report["findings"]), ["unschedulable"])

    return lambda: run(*TAINTWISE, "check", root, "-o", "json", exit_code=1, judge=judge)
