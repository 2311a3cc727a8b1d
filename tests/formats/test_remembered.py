"""An answer is remembered for one load only, and a remembered path leads where the operating system says."""

import os
from itertools import count, product
from pathlib import Path

from taintwise.formats.boundary import Boundary
from taintwise.formats.files import real_path
from taintwise.formats.remembered import remembered, remembering
from taintwise.sources.reader import in_parallel


def test_a_function_runs_once_in_a_block_and_its_threads_and_again_afterwards(monkeypatch):
    calls = []
    # The count rises at each look, as if the work ran helm. So `in_parallel` starts its threads.
    monkeypatch.setattr("taintwise.processes.running.started_program_count", count(step=2).__next__)

    @remembered
    def double(number):
        calls.append(number)
        return 2 * number

    with remembering():
        assert double(1) == 2
        assert in_parallel(double, [1, 1, 2]) == [2, 2, 4]
    assert calls == [1, 2]
    with remembering():
        double(1)
    double(1)
    assert calls == [1, 2, 1, 1]


def test_real_path_agrees_with_the_standard_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("folder/folder").mkdir(parents=True)
    Path("file").touch()
    for link, target in {"link": "folder/folder", "broken": "absent", "folder/link": "../file", "top": "/"}.items():
        Path(link).symlink_to(target)
    steps = ["folder", "file", "link", "broken", "absent", "top", "..", ".", ""]
    with remembering():
        for path in map("/".join, product(steps, repeat=4)):
            assert real_path(path) == Path(os.path.realpath(path)), path
        assert real_path("folder/" * 2000 + "file").name == "file"


def test_a_link_that_changes_between_two_loads_is_resolved_again(tmp_path):
    (inside := tmp_path / "inside").mkdir()
    boundary, link = Boundary(inside), inside / "link"
    link.symlink_to("values.yaml")
    with remembering():
        assert boundary.holds(link)
    link.unlink()
    link.symlink_to("../outside.yaml")
    with remembering():
        assert not boundary.holds(link)
