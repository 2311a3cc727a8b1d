"""The commands on a dump at Kubernetes' own limit of 5,000 nodes and 150,000 pods."""

from bench.generator import Size
from bench.measuring import side_by_side
from bench.rows import against


def rows(setting):
    dump = setting.dump(Size())
    trials = (dump.json_load, dump.check, dump.explain, dump.fail_zone, dump.drain_each)
    loaded, check, explain, fail, drain = side_by_side(setting.rounds, *trials)
    yield from _against_json_load(f"check, {dump.megabytes:.0f} MB", check, loaded)
    yield against("explain / check", "s", explain.seconds, check.seconds, 1.5)
    yield against("simulate fail --zone / check", "s", fail.seconds, check.seconds, 3)
    yield against("simulate drain --each / check", "s", drain.seconds, check.seconds, 5)
    dump = setting.dump(Size(), "indented")
    loaded, check = side_by_side(setting.rounds, dump.json_load, dump.check)
    yield from _against_json_load(f"check, {dump.megabytes:.0f} MB indented", check, loaded)


def _against_json_load(work, check, loaded):
    yield against(f"{work} / json.load: time", "s", check.seconds, loaded.seconds, 0.25)
    yield against(f"{work} / json.load: memory", "MB", check.megabytes, loaded.megabytes, 1 / 3)
