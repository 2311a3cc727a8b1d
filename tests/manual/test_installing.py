"""The package works away from the checkout, with its data and its assets."""

import subprocess
import sys
import zipfile

from support.cli import ROOT


def test_the_wheel_checks_the_examples(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert (tmp_path / "site" / "taintwise" / "py.typed").exists()
    # `-m` puts the working folder first on the path, ahead of the editable install.
    command = [sys.executable, "-m", "taintwise", "check", ROOT / "examples", "-o", "html"]
    done = subprocess.run(command, cwd=tmp_path / "site", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert "Deployment/kube-system/coredns" in done.stdout
    # The rules' pages are Markdown files, which must be in the wheel too.
    assert (tmp_path / "site/taintwise/commands/check/rules/pages/agent-gap.md").exists()
