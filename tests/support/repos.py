"""Small repositories, and their metadata, written without createrepo_c."""

import gzip
import hashlib
from pathlib import Path
from xml.sax.saxutils import quoteattr

from support.elfwriter import keeping, lacking, program
from support.rpmwriter import write_rpm


def library(seed, good=True, arch="x86_64"):
    """Its build-id follows from `seed`."""
    functions = [(keeping if good else lacking)(arch, f"f{number}") for number in range(12)]
    return program(arch, functions, build_id=hashlib.sha1(seed.encode()).hexdigest())


def package(folder, name, good=True, **options):
    arch = options.get("arch", "x86_64")
    files = {} if "-debuginfo" in name else {f"/usr/lib64/lib{name}.so.1": library(name, good, arch)}
    return write_rpm(folder, name, files, **options)


def entry(href, data=b"", *, source=None, epoch=0, built=0, base=None):
    """The <package> of a file that is named as rpm names them."""
    stem, arch, _ = href.rpartition("/")[2].rsplit(".", 2)
    name, version, release = stem.rsplit("-", 2)
    source = source or name.removesuffix("-debuginfo")
    xml_base = f" xml:base={quoteattr(base)}" if base else ""
    return f"""<package type="rpm"><name>{name}</name><arch>{arch}</arch>
<version epoch="{epoch}" ver="{version}" rel="{release}"/>
<checksum type="sha256" pkgid="YES">{hashlib.sha256(data).hexdigest()}</checksum>
<time file="0" build="{built}"/><size package="{len(data)}"/><location{xml_base} href={quoteattr(href)}/>
<format><rpm:sourcerpm>{source}-{version}-{release}.src.rpm</rpm:sourcerpm></format></package>"""


def primary(entries):
    namespaces = (
        'xmlns="http://linux.duke.edu/metadata/common" xmlns:rpm="http://linux.duke.edu/metadata/rpm"'
    )
    return f'<?xml version="1.0"?><metadata {namespaces}>{"".join(entries)}</metadata>'.encode()


def write_repodata(folder, entries=None):
    """Lists `entries`, or the packages below `folder`."""
    folder = Path(folder)
    if entries is None:
        entries = [entry(str(p.relative_to(folder)), p.read_bytes()) for p in sorted(folder.rglob("*.rpm"))]
    data = gzip.compress(primary(entries), 1, mtime=0)
    (folder / "repodata").mkdir(parents=True, exist_ok=True)
    (folder / "repodata/primary.xml.gz").write_bytes(data)
    (folder / "repodata/repomd.xml").write_text(
        f"""<repomd xmlns="http://linux.duke.edu/metadata/repo">
<data type="primary_zck"><location href="repodata/absent.zck"/></data>
<data type="primary"><checksum type="sha256">{hashlib.sha256(data).hexdigest()}</checksum>
<location href="repodata/primary.xml.gz"/><size>{len(data)}</size></data></repomd>"""
    )
    return folder


def metalink(repomd, bases, stale=()):
    """Its mirrors are `bases`, the most preferred first, though listed last."""
    links = [
        f'<url protocol="http" preference="{100 - rank}">{base}/repodata/repomd.xml</url>'
        for rank, base in enumerate(bases)
    ]

    def hashes(data):
        listed = (
            f'<hash type="{kind}">{hashlib.new(kind, data).hexdigest()}</hash>' for kind in ("md5", "sha256")
        )
        return f"<verification>{''.join(listed)}</verification>"

    alternates = "".join(f"<mm0:alternate>{hashes(data)}</mm0:alternate>" for data in stale)
    return f"""<?xml version="1.0" encoding="utf-8"?>
<metalink version="3.0" xmlns="http://www.metalinker.org/" xmlns:mm0="http://fedorahosted.org/mirrormanager">
<files><file name="repomd.xml"><size>{len(repomd)}</size>{hashes(repomd)}
<mm0:alternates>{alternates}</mm0:alternates><resources>{"".join(reversed(links))}</resources></file></files>
</metalink>""".encode()
