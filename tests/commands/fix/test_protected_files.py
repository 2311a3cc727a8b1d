"""`fix` prints the change for a file that is encrypted, signed, or not the repository's own."""

import hashlib
import json

import pytest

import taintwise
from commands.fix.workbench import EVERYTHING, TIMED, pool_node, write
from controlplane import manifests as m
from support.cli import taintwise as run
from taintwise.formats.atomic_write import WriteError
from taintwise.formats.boundary import Boundary
from taintwise.formats.writing import to_yaml

CRITICAL = {"taintwise.dev/role": "critical"}  # so that the findings are errors
WEB = m.deployment("web", tolerations=EVERYTHING, annotations=CRITICAL)
SOPS = {"sops": {"mac": "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]", "version": "3.9.0"}}
TEXT = to_yaml(WEB)


def signed(*keys):
    return to_yaml(m.deployment("web", tolerations=EVERYTHING, annotations=CRITICAL | dict.fromkeys(keys, "AA==")))


SEALED = {
    "SOPS YAML": ({"web.yaml": to_yaml(WEB | SOPS)}, "sops edit"),
    "SOPS JSON": ({"web.json": json.dumps(WEB | SOPS)}, "sops edit"),
    "SOPS in another document": ({"web.yaml": f"{TEXT}---\n{to_yaml(m.namespace('a') | SOPS)}"}, "sops edit"),
    "Ansible Vault": ({"web.yaml": f"{TEXT}note: |\n  $ANSIBLE_VAULT;1.1;AES256\n"}, "Ansible Vault"),
    "hiera-eyaml without a method": ({"web.yaml": f"{TEXT}note: ENC[QUJD]\n"}, "hiera-eyaml"),
    "hiera-eyaml with a plugin": ({"web.yaml": f"{TEXT}note: >\n  ENC[KMS,QUJD\n  QQ==]\n"}, "hiera-eyaml"),
    "ejson": ({"web.yaml": f"{TEXT}note: EJ[1:QQ==:QQ==:QQ==]\n"}, "ejson"),
    "sigstore annotations": ({"web.yaml": signed("cosign.sigstore.dev/signature")}, "cosign.sigstore.dev/signature"),
    "sigstore in another domain": ({"web.yaml": signed("a.io/message", "a.io/signature")}, "a.io/signature"),
    "a signature in comments": ({"web.yaml": f"{TEXT}# -----BEGIN PGP SIGNATURE-----\n"}, "contains a signature"),
    "a detached signature": ({"web.yaml": TEXT, "web.yaml.sig": "AA=="}, "web.yaml.sig"),
    "provenance": ({"web.yaml": TEXT, "web.intoto.jsonl": "{}"}, "web.intoto.jsonl"),
    "a list of checksums": (
        {"web.yaml": TEXT, "SHA256SUMS": f"{hashlib.sha256(TEXT.encode()).hexdigest()}  web.yaml\n"},
        "SHA256SUMS",
    ),
}


def fix_with_a_node(tmp_path, *paths):
    return taintwise.fix(taintwise.load(*paths, write(tmp_path / "nodes/node.yaml", pool_node("plain"))), write=True)


def assert_only_printed(result, reason):
    [fix] = result.fixes
    assert (result.files, result.errors_remain) == ((), True)
    assert reason in fix.handover.instruction
    assert fix.handover.content == {"tolerations": TIMED}


@pytest.mark.parametrize(("files", "reason"), SEALED.values(), ids=SEALED)
def test_an_encrypted_or_signed_file_is_not_edited(tmp_path, files, reason):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert_only_printed(fix_with_a_node(tmp_path, tmp_path), reason)
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_a_signature_of_another_file_does_not_stop_an_edit(tmp_path):
    write(tmp_path / "web.yaml", WEB)
    (tmp_path / "db.yaml.sig").write_text("AA==")
    (tmp_path / "SHA256SUMS").write_text(f"{'0' * 64}  db.yaml\n")
    assert not fix_with_a_node(tmp_path, tmp_path).errors_remain


def test_the_report_has_no_diff_to_apply_and_does_not_say_fixed(tmp_path):
    write(tmp_path / "all.yaml", WEB | SOPS, pool_node("plain"))
    done = run("fix", ".", "--write", cwd=tmp_path)
    assert (done.code, done.out.splitlines()[-1]) == (1, "1 object must be changed by you, as shown above.")
    assert "+++" not in done.out


def test_a_taint_in_an_encrypted_file_is_not_corrected(tmp_path):
    file = write(tmp_path / "node.yaml", pool_node("gpu", m.taint("gpu", effect="NO_SCHEDULE")) | SOPS)
    result = taintwise.fix(taintwise.load(file), write=True)
    assert "NO_SCHEDULE" in file.read_text()
    assert (result.fixes, "SOPS" in result.unfixed[0].reason) == ((), True)


@pytest.mark.parametrize("target", ["outside/web.yaml", "repo/.git/web.yaml"])
def test_a_typed_link_is_not_written_through_to_outside_the_repository(tmp_path, target):
    (tmp_path / "repo/.git").mkdir(parents=True)
    file, link = write(tmp_path / target, WEB), tmp_path / "repo/web.yaml"
    link.symlink_to(file)
    assert_only_printed(fix_with_a_node(tmp_path, link), "outside the repository")
    with pytest.raises(WriteError):
        Boundary(link).replace(link, TEXT.encode(), b"")
    assert file.read_text() == TEXT


def test_a_file_that_became_a_link_after_it_was_loaded_is_not_written(tmp_path):
    file, outside = write(tmp_path / "repo/web.yaml", WEB), write(tmp_path / "outside/web.yaml", WEB)
    write(tmp_path / "repo/node.yaml", pool_node("plain"))
    inventory = taintwise.load(tmp_path / "repo")
    file.unlink()
    file.symlink_to(outside)
    assert taintwise.fix(inventory, write=True).errors_remain
    assert outside.read_text() == TEXT


def test_a_pulled_file_is_not_edited_even_if_the_cache_is_in_the_repository(tmp_path, monkeypatch):
    monkeypatch.setenv("TAINTWISE_CACHE", str(tmp_path / "cache"))
    file = write(tmp_path / "cache/trees/abc/web.yaml", WEB)
    assert_only_printed(fix_with_a_node(tmp_path, file), "taintwise pull downloaded")
    assert file.read_text() == TEXT


def test_signed_values_of_a_release_are_not_edited(tmp_path, renderers):
    template = to_yaml(m.deployment("web", tolerations="LIST", annotations=CRITICAL)).replace(
        "LIST", "{{ toJson .Values.tolerations }}"
    )
    write(tmp_path / "charts/web/Chart.yaml", {"apiVersion": "v2", "name": "web", "version": "1.0.0"})
    write(tmp_path / "charts/web/values.yaml", {"tolerations": []})
    write(tmp_path / "charts/web/templates/web.yaml").write_text(template)
    write(tmp_path / "helmfile.yaml", {"releases": [{"name": "web", "chart": "./charts/web", "values": ["prod.yaml"]}]})
    values = write(tmp_path / "prod.yaml", {"tolerations": EVERYTHING})
    (tmp_path / "prod.yaml.sig").write_text("AA==")
    assert_only_printed(fix_with_a_node(tmp_path, tmp_path), "prod.yaml.sig")
    assert values.read_text() == to_yaml({"tolerations": EVERYTHING})
