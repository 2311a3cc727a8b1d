"""Recognizes files that are encrypted or signed. Any edit would make such a file fail its check, or lose data."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import dig
from taintwise.formats.files import real_path
from taintwise.model.errors import InputError

_SOPS = (
    "is encrypted with SOPS, and editing even an unencrypted value would break its MAC. "
    "Make the change with `sops edit`"
)
_SIGN_AGAIN = "Make the change, and then sign the file again"
_ENCRYPTED_VALUE_MARKS = {
    re.compile(r"\$ANSIBLE_VAULT;"): "Ansible Vault",
    # The method, such as PKCS7 or GPG, is optional, and plugins add their own. A long value is folded over lines.
    re.compile(r"\bENC\[(\w++,)?[A-Za-z0-9+/=\s]++\]"): "hiera-eyaml",
    re.compile(r"\bEJ\[\d:"): "ejson",
}
# A signature in comments. A public key or a signature inside a ConfigMap's data does not sign the file.
_INLINE_SIGNATURE = re.compile(r"^#* ?-----BEGIN (PGP SIGNED MESSAGE|(PGP |SSH )?SIGNATURE)-----", re.MULTILINE)
# k8s-manifest-sigstore keeps the signature, or a reference to it, in annotations.
_SIGNATURE_ANNOTATION = re.compile(r"(cosign\.sigstore\.dev|integrityshield\.io)/(signature|message|.*Ref)")
_DETACHED_SUFFIXES = (
    # Signatures, as the OpenSSF Scorecard recognizes them.
    *(".sig", ".asc", ".sign", ".minisig"),
    # Sigstore bundles.
    *(".sigstore", ".sigstore.json", ".bundle", ".cosign.bundle"),
    # Helm provenance and SLSA provenance.
    *(".prov", ".intoto.jsonl"),
    # Names that people choose themselves. A wrong match only means that the change is printed and not written.
    *(".gpg", ".signature", ".p7s", ".jws", ".provenance", ".att"),
    *(".sha256", ".sha256sum", ".sha512", ".sha512sum"),
)
_CHECKSUM_LIST = re.compile(r"(sha(256|512)sums?|checksums?)(\.txt|\.asc)?$", re.IGNORECASE)


def why_sealed(path: Path, content: bytes, text: str, documents: list[Any], boundary: Boundary) -> str:
    """Return why the file must not be edited and what to do, or "" if no encryption or signature is found.

    The text continues a sentence that starts with "the file", such as "contains a signature. ...". `boundary` limits
    the folders that are searched for a checksum list.
    """
    if "ENC[AES256_GCM," in text or any(dig(document, "sops", "mac") for document in documents):
        return _SOPS
    for mark, program in _ENCRYPTED_VALUE_MARKS.items():
        if mark.search(text):
            return f"has values that are encrypted with {program}. Make the change yourself"
    if _INLINE_SIGNATURE.search(text):
        return f"contains a signature. {_SIGN_AGAIN}"
    for document in documents:
        if annotation := next(_signature_annotations(document), ""):
            return f"is signed in the annotation {annotation}. {_SIGN_AGAIN}"
    # A signature may lie beside a link, or beside the file that the link leads to.
    for place in dict.fromkeys((path.absolute(), real_path(path))):
        if signature := _detached_signature(place) or _checksum_list(place, content, boundary):
            return f"has a signature, checksum or provenance in {signature.name}. {_SIGN_AGAIN}"
    return ""


def _signature_annotations(document: Any) -> Iterator[str]:
    """Yield the annotations that sign an object, or an item of a list of objects."""
    items = document if isinstance(document, list) else dig(document, "items")
    for item in items if isinstance(items, list) else ():
        yield from _signature_annotations(item)
    annotations = dig(document, "metadata", "annotations")
    if not isinstance(annotations, dict):
        return
    for key in map(str, annotations):
        # The signer may choose another domain. The signed message then still stands beside the signature.
        domain, _, name = key.partition("/")
        if _SIGNATURE_ANNOTATION.match(key) or (name == "signature" and f"{domain}/message" in annotations):
            yield key


def _detached_signature(path: Path) -> Path | None:
    """Return a file such as web.yaml.sig or web.sig beside web.yaml."""
    names = [name + suffix for name in (path.name, path.stem) for suffix in _DETACHED_SUFFIXES]
    names.append("multiple.intoto.jsonl")  # SLSA provenance for all the files of a release
    for name in names:
        if os.path.lexists(path.parent / name):
            return path.parent / name
    return None


def _checksum_list(path: Path, content: bytes, boundary: Boundary) -> Path | None:
    """Return a list such as SHA256SUMS that has this file's digest. Releases are often signed through such a list."""
    digests = [hashlib.new(algorithm, content).hexdigest().encode() for algorithm in ("sha256", "sha512")]
    for folder in path.parents:
        if not boundary.holds(folder):
            break
        for entry in boundary.glob(folder, "*[Ss][Uu][Mm]*"):
            if _CHECKSUM_LIST.search(entry.name) and boundary.is_file(entry):
                with suppress(InputError):
                    listed = boundary.read(entry)
                    if any(listed.find(digest) >= 0 for digest in digests):
                        return entry
    return None
