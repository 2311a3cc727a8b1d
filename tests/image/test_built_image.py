"""Builds the Dockerfile with buildah, and runs the image. `make image-test` runs these tests, as root.

No container engine or image registry is needed. The base image is assembled from Debian's packages. It also holds the
wheels that the build installs, so the build itself needs no network.
"""

import json
import shutil
import subprocess
import sys

import pytest

from controlplane.binaries import MissingToolError
from realkubelet.images import debian
from support.cli import ROOT
from taintwise import __version__

pytestmark = pytest.mark.image

BASE_IMAGE = "localhost/python:debian"
IMAGE = "localhost/taintwise:test"


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """Return a function that runs buildah with storage of its own, so the images of this machine stay as they are."""
    if not shutil.which("buildah"):
        raise MissingToolError("buildah is needed: apt-get install buildah")
    storage = tmp_path_factory.mktemp("buildah")
    options = ["--root", storage / "root", "--runroot", storage / "run", "--storage-driver", "vfs"]
    yield lambda *arguments: run("buildah", *options, *arguments)
    shutil.rmtree(storage)


def make_base_image(buildah, folder):
    """Make an image that has what the Dockerfile needs from `python:3.11-slim`: a shell, `python`, venv and pip."""
    shutil.copytree(debian("coreutils dash python3-pip python3-venv"), folder, symlinks=True)
    (folder / "usr/bin/python").symlink_to("python3")
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder / "wheels"]
    run(*download, "--python-version=3.11", "--only-binary=:all:", "-c", ROOT / "constraints.txt", ROOT, "hatchling")
    container = buildah("from", "scratch")
    buildah("add", container, folder, "/")
    environment = ["PATH=/usr/bin:/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]
    buildah("config", *[f"--env={variable}" for variable in environment], container)
    buildah("commit", "--rm", "--disable-compression", container, BASE_IMAGE)


@pytest.fixture(scope="module")
def run_in_image(buildah, tmp_path_factory):
    """Build the image. Return a function that runs a command in a container, with the examples at /examples."""
    make_base_image(buildah, tmp_path_factory.mktemp("base") / "root")
    base = f"--build-arg=PYTHON_IMAGE={BASE_IMAGE}"
    buildah("build", "--isolation=chroot", "--pull-never", base, "--tag", IMAGE, ROOT)
    container = buildah("from", "--pull-never", IMAGE)
    volume = f"--volume={ROOT / 'examples'}:/examples:ro"
    return lambda *command: buildah("run", "--isolation=chroot", volume, container, "--", *command)


@pytest.fixture(scope="module")
def entrypoint(buildah, run_in_image):
    """`buildah run` ignores the image's entrypoint, so the tests pass the entrypoint themselves."""
    return json.loads(buildah("inspect", "--type=image", IMAGE))["OCIv1"]["config"]["Entrypoint"]


def test_the_entrypoint_is_this_version_of_taintwise(run_in_image, entrypoint):
    assert __version__ in run_in_image(*entrypoint, "--version")


def test_the_image_checks_an_example(run_in_image, entrypoint):
    report = run_in_image(*entrypoint, "check", "/examples/tolerates-everything", "--fail-on=never", "-o", "json")
    assert "never-fails-over" in {finding["rule"] for finding in json.loads(report)["findings"]}


def test_the_image_runs_as_a_user_that_is_not_root(run_in_image):
    assert (run_in_image("id", "-u"), run_in_image("id", "-g")) == ("65532", "65532")


def test_the_image_holds_the_controller_and_the_webhook_without_the_source_tree(run_in_image):
    program = (
        "import os, taintwise.commands.run, taintwise.webhook.server as s; print(s.__file__, os.path.isdir('/build'))"
    )
    path, has_source_tree = run_in_image("python", "-c", program).split()
    assert path.startswith("/opt/taintwise/")
    assert has_source_tree == "False"
