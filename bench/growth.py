"""How the cost of `check` grows with the cluster, and with the number of distinct pod shapes."""

from bench.generator import Size
from bench.measuring import side_by_side
from bench.rows import against

_MANY_SHAPES = Size(replicas=3, apart=True)
_PAIRS = {
    "10x nodes and pods": (Size().scaled(0.1), Size()),
    "10x shapes": (Size(replicas=30, apart=True), _MANY_SHAPES),
    "10x nodes, pods and shapes": (_MANY_SHAPES.scaled(0.1), _MANY_SHAPES),
}


def rows(setting):
    sizes = list(dict.fromkeys(size for pair in _PAIRS.values() for size in pair))
    costs = dict(zip(sizes, side_by_side(setting.rounds, *(setting.dump(size).check for size in sizes)), strict=True))
    for work, (small, large) in _PAIRS.items():
        yield against(f"check, {work}: time", "s", costs[large].seconds, costs[small].seconds, 12)
        yield against(f"check, {work}: memory", "MB", costs[large].megabytes, costs[small].megabytes, 12)
