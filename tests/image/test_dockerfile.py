"""The Dockerfile agrees with the files around it. `test_built_image.py` builds and runs the image."""

import re

from chart.release import of_kind, render
from support.cli import ROOT

STEPS = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_the_build_context_holds_what_is_copied():
    copied = []
    for step, arguments in STEPS:
        if step == "COPY" and "--from" not in arguments:
            copied += arguments.split()[:-1]
    assert re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE) == copied


def test_the_image_and_the_chart_agree_on_the_user():
    (deployment,) = of_kind(render({}), "Deployment")
    context = deployment["spec"]["template"]["spec"]["securityContext"]
    assert dict(STEPS)["USER"] == f"{context['runAsUser']}:{context['runAsGroup']}"
