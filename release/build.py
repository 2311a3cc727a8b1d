"""Builds the files of a release into one folder. It publishes nothing."""

import argparse
import gzip
import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from taintwise import __version__

ROOT = Path(__file__).resolve().parent.parent
CHART = ROOT / "charts" / "taintwise"
NAME = "taintwise"
_HELMS_LABEL = re.compile(r"^ +app\.kubernetes\.io/managed-by: Helm\n", re.MULTILINE)


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        sys.exit(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build_wheel(folder: Path) -> Path:
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def build_chart(folder: Path) -> Path:
    run("helm", "package", CHART, "--destination", folder, "--version", __version__, "--app-version", __version__)
    return folder / f"{NAME}-{__version__}.tgz"


def build_manifests(folder: Path, chart: Path, values: str) -> None:
    namespace = yaml.safe_dump({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME}})
    options = ("--namespace", NAME, "--include-crds", *(("--values", values) if values else ()))
    rendered = _HELMS_LABEL.sub("", run("helm", "template", NAME, chart, *options))
    (folder / f"{NAME}-{__version__}-manifests.yaml").write_text(namespace + rendered, encoding="utf-8")


def build_plugin(folder: Path, wheel: Path, url: str) -> None:
    archive, launcher = folder / f"kubectl-{NAME}-{__version__}.tar.gz", ROOT / "release" / f"kubectl-{NAME}"
    # With no times or owners, the same source gives the same checksum.
    with gzip.GzipFile(archive, "wb", mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        for file in (launcher, wheel, ROOT / "constraints.txt", ROOT / "LICENSE"):
            entry = tarfile.TarInfo(file.name)
            entry.size, entry.mode = file.stat().st_size, 0o755 if file == launcher else 0o644
            with file.open("rb") as content:
                tar.addfile(entry, content)
    platform = {
        "selector": {"matchExpressions": [{"key": "os", "operator": "In", "values": ["darwin", "linux"]}]},
        "uri": f"{url.rstrip('/')}/{archive.name}",
        "sha256": checksum(archive),
        "bin": launcher.name,
    }
    spec = {
        "version": f"v{__version__}",
        "shortDescription": "Check and explain taints and tolerations",
        "description": "Says why a pod is Pending, what a taint or a drain would do, and which tolerations are wrong.",
        "caveats": "The plugin needs Python 3.11 or later. The first run installs the dependencies with pip.",
        "platforms": [platform],
    }
    plugin = {"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin"}
    text = yaml.safe_dump(plugin | {"metadata": {"name": NAME}, "spec": spec}, sort_keys=False)
    (folder / f"{NAME}.yaml").write_text(text, encoding="utf-8")  # krew's index names a file after its plugin


def checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", required=True, help="the URL that will serve the files, for the krew manifest")
    parser.add_argument("--values", default="", help="the chart's values for the plain manifests")
    arguments = parser.parse_args()
    if not shutil.which("helm"):
        sys.exit("helm is needed on PATH, to package the chart")
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary)
        build_manifests(staged, build_chart(staged), arguments.values)
        build_plugin(staged, build_wheel(staged), arguments.url)
        files = sorted(staged.iterdir())
        (staged / "SHA256SUMS").write_text("".join(f"{checksum(file)}  {file.name}\n" for file in files))
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for file in sorted(staged.iterdir()):
            print(shutil.copy(file, arguments.folder))


if __name__ == "__main__":
    main()
