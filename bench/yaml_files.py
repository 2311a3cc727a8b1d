"""`check` on YAML: a dump of 1,000 nodes and 30,000 pods, and a repository of 2,000 manifests."""

import sys

from bench.generator import Generator, Size, to_yaml
from bench.measuring import TAINTWISE, run, side_by_side
from bench.rows import against, expect

_LOAD = """
import pathlib, sys, yaml
path = pathlib.Path(sys.argv[1])
for file in path.rglob("*.yaml") if path.is_dir() else [path]:
    list(yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
"""


def rows(setting):
    yield from _repository_rows(setting)
    size = Size(1000, 30_000)
    dump, as_json = setting.dump(size, "yaml"), setting.dump(size)
    check, json_check = side_by_side(setting.rounds, dump.check, as_json.check)
    loaded, work = _c_loader(dump.path), f"check, {dump.megabytes:.0f} MB of YAML"  # once, since it takes minutes
    yield against(f"{work} / PyYAML's C loader", "s", check.seconds, loaded.seconds, 0.2)
    yield against(f"{work} / the same as JSON: time", "s", check.seconds, json_check.seconds, 3)
    yield against(f"{work} / the same as JSON: memory", "MB", check.megabytes, json_check.megabytes, 3)


def _c_loader(path):
    return run(sys.executable, "-c", _LOAD, path)


def _repository_rows(setting):
    folder, generator = setting.folder / "manifests", Generator(Size(100, 2000, 1).scaled(setting.scale))
    deployments = [each for each in generator.objects() if each["kind"] == "Deployment"]
    for each in deployments:
        metadata = {key: each["metadata"][key] for key in ("name", "namespace")}
        (team := folder / metadata["namespace"]).mkdir(parents=True, exist_ok=True)
        (team / f"{metadata['name']}.yaml").write_bytes(to_yaml(each | {"metadata": metadata}))

    def judge(report):
        # Without nodes, `missing-toleration` finds the stranded Deployments by comparing them with the others.
        planted = generator.truth.blanket | generator.truth.stranded
        expect("the Deployments with a fault", (each["object"] for each in report["findings"]), planted)

    def check():
        return run(*TAINTWISE, "check", folder, "-o", "json", judge=judge)

    ours, loaded = side_by_side(3 * setting.rounds, check, lambda: _c_loader(folder))
    yield against(f"check, {len(deployments):,} manifests / PyYAML's C loader", "s", ours.seconds, loaded.seconds, 1)
