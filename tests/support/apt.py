"""Small APT repositories."""

import gzip
import hashlib
import lzma
import re
from pathlib import Path

from support.rpmwriter import deb_bytes


def add_deb(archive, name, files=None, *, version="1.0-1", arch="amd64", source=None, fields=""):
    """Puts a package into the pool, and returns its stanza."""
    options = {"version": version, "arch": arch, "source": source, "fields": fields}
    data = deb_bytes(name, files or {}, compression="none", **options)
    path = Path(archive, f"pool/{name}_{version}_{arch}.deb")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return (
        f"Package: {name}\nSource: {source or name} (0.9)\nVersion: {version}\nArchitecture: {arch}\n{fields}"
        f"Description: a package\n Version: 0\nFilename: pool/{path.name}\nSize: {len(data)}\n"
        f"SHA256: {hashlib.sha256(data).hexdigest()}\n"
    )


def write_suite(archive, suite, stanzas, fields="", contents=None):
    """Writes the component `main`, with an index for each architecture. `contents` maps paths to packages."""
    arch_of = {stanza: re.search("^Architecture: (.*)", stanza, re.M)[1] for stanza in stanzas}
    files = {}
    for arch in set(arch_of.values()):
        index = "\n".join(stanza for stanza in stanzas if arch_of[stanza] == arch)
        files[f"main/binary-{arch}/Packages.xz"] = lzma.compress(index.encode(), preset=0)
        if contents:
            lines = (f"{path[1:]:40} misc/{name}\n" for path, name in sorted(contents.items()))
            files[f"main/Contents-{arch}.gz"] = gzip.compress("".join(lines).encode())
    for name, data in files.items():
        path = Path(archive, "dists", suite, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    listed = "".join(
        f" {hashlib.sha256(data).hexdigest()} {len(data)} {name}\n" for name, data in files.items()
    )
    Path(archive, "dists", suite, "InRelease").write_text(
        f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\nSuite: {suite}\n{fields}SHA256:\n{listed}"
        "-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----\n"
    )
