"""Measures taintwise beside its baselines. A wrong answer stops the run, and a missed target makes it exit 1."""

import argparse
import os
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from bench.hardware import describe_hardware
from bench.rows import HEADER, WrongAnswerError
from bench.setting import Setting
from controlplane import MissingToolError

_ON_FILES = ("startup", "releases", "app-of-apps", "commands", "yaml-files", "growth")
_LIVE = ("choices", "limit", "single-pass", "questions", "reaction", "gates", "webhook")
USUAL_GROUPS = (*_ON_FILES, *_LIVE)
GROUPS = (*USUAL_GROUPS, "churn")  # which takes an hour


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all but churn")
    parser.add_argument("--scale", type=float, default=1, help="this share of the nodes and pods, from 0.1 to 1")
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the median of this many runs")
    parser.add_argument("--descheduler", default=os.environ.get("DESCHEDULER"), help="the path of its binary")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.groups if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}; choose from {', '.join(GROUPS)}")
    if not 0.1 <= arguments.scale <= 1 or arguments.rounds < 1:
        parser.error("--scale must be from 0.1 to 1, and --rounds at least 1")
    if arguments.descheduler and not shutil.which(arguments.descheduler):
        parser.error(f"{arguments.descheduler} is not a program")
    return arguments


def main():
    arguments = parse_arguments()
    print(describe_hardware())
    print(f"Scale {arguments.scale:g}, rounds {arguments.rounds}. The targets are meant for scale 1.")
    if not arguments.descheduler:
        print("No descheduler binary was given, so nothing is compared with it.")
    print(f"\n{HEADER}", flush=True)
    missed = 0
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        Setting(Path(folder), arguments.scale, arguments.rounds, arguments.descheduler) as setting,
    ):
        for name in arguments.groups or USUAL_GROUPS:
            for row in import_module(f"bench.{name.replace('-', '_')}").rows(setting):
                print(row, flush=True)
                missed += row.is_met is False
    print(f"\nEvery answer was right. Targets missed: {missed}.")
    return int(missed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (WrongAnswerError, MissingToolError) as error:
        print(f"bench: {error}", file=sys.stderr)
        sys.exit(2)
