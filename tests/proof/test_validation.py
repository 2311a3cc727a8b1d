"""`check` and the real API server agree on which tolerations and taints are valid."""

import json
import random

import pytest

import taintwise
from controlplane import ApiError
from controlplane import manifests as m

# For each field, values that are well formed, and values that are not or are close to the limit.
KEYS = (
    ["gpu", "example.com/spot", "A_b.c-D", "k" * 63, "1", m.NOT_READY],
    ["", "*", "a b", "k" * 64, "/k", "a/", "a/b/c", "Example.com/k", "a..b/k", "-a", "a-", "é", "k\n", "k=v", "a_b/k",
     f"{'d' * 253}/k", f"{'d' * 254}/k", True, 1, 1.5, None, ["k"]],
)  # fmt: skip
VALUES = (
    ["x", "true", "007", "A_b.c", "v" * 63],
    ["", "a b", "-1", "v" * 64, "a/b", "*", "x\n", "ü", True, False, 0, 1.0, None, {"a": "b"}, []],
)
EFFECTS = (["NoSchedule", "NoExecute", "NoExecute", "PreferNoSchedule"], ["", "noschedule", "NoAdmit", None, 1, False])
OPERATORS = (["Equal", "Equal", "Exists"], ["", "exists", "In", "Gt", "Lt", None, True])
# 300.0 is left out: the server refuses it, but never sees it from kubectl, which sends 300.
SECONDS = ([0, 300, -5, 2**63 - 1], ["300", "", 1.5, 300.5, 2**63, -(2**63), -(2**63) - 1, True, None])
TOLERATION = {
    "key": (0.85, KEYS),
    "operator": (0.8, OPERATORS),
    "value": (0.35, VALUES),
    "effect": (0.7, EFFECTS),
    "tolerationSeconds": (0.2, SECONDS),
}
TAINT = {
    "key": (0.97, KEYS),
    "value": (0.5, VALUES),
    "effect": (0.95, EFFECTS),
    "timeAdded": (0.1, (["2020-01-01T00:00:00Z"], [None, 1])),
}
STRAY_FIELDS = ["tolerationsSeconds", "Key", "values"]
SIZES = [pytest.param(400, id="400"), pytest.param(5000, id="5000", marks=pytest.mark.conformance)]


def entry(dice, fields):
    if dice.random() < 0.02:
        return dice.choice([None, "gpu", {}, [], 1])
    made = {name: dice.choice(values[dice.random() < 0.2]) for name, (p, values) in fields.items() if dice.random() < p}
    return made | ({dice.choice(STRAY_FIELDS): "x"} if dice.random() < 0.03 else {})


def entries(dice, fields):
    if dice.random() < 0.02:
        return dice.choice([{}, {"key": "gpu"}, "gpu", []])
    made = [entry(dice, fields) for _ in range(dice.choice([1, 1, 1, 2]))]
    return made * 2 if dice.random() < 0.05 else made


def is_refused(client, manifest, strict):
    try:
        client.create(manifest, dry_run=True, strict=strict)
    except ApiError as error:
        if error.status not in (400, 422):
            raise
        return True
    return False


def assert_agreement(client, folder, objects, rule):
    file = folder / "objects.json"
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    inventory = taintwise.load(file)
    assert not inventory.errors
    flagged = {(finding.object.name, finding.rule) for finding in taintwise.check(inventory).findings}
    disagreements, refused = [], 0
    for manifest in objects:
        name = manifest["metadata"]["name"]
        is_invalid = (name, rule) in flagged
        ours = (is_invalid, is_invalid or (name, "unknown-field") in flagged)
        real = (is_refused(client, manifest, strict=False), is_refused(client, manifest, strict=True))
        refused += real[0]
        if ours != real:
            disagreements.append((manifest["spec"], ours, real))
    assert disagreements == []
    assert len(objects) / 4 < refused < len(objects) * 3 / 4


@pytest.mark.parametrize("count", SIZES)
def test_a_toleration_is_flagged_exactly_when_the_api_server_refuses_it(api_server, tmp_path, count):
    dice = random.Random(count)
    makers = [m.pod, m.pod, m.deployment, m.daemonset, m.job]
    objects = [dice.choice(makers)(f"o{at}", tolerations=entries(dice, TOLERATION)) for at in range(count)]
    assert_agreement(api_server.client, tmp_path, objects, "invalid-toleration")


@pytest.mark.parametrize("count", SIZES)
def test_a_taint_is_flagged_exactly_when_the_api_server_refuses_it(api_server, tmp_path, count):
    dice = random.Random(count)
    objects = [m.node(f"n{at}", taints=entries(dice, TAINT)) for at in range(count)]
    assert_agreement(api_server.client, tmp_path, objects, "invalid-taint")
