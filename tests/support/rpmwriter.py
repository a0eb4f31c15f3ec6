"""Writes small packages that rpm and dpkg accept.

write_rpm(tmp_path, "hello", {"/usr/bin/hello": elf_bytes, "/usr/bin/hi": HardLink("/usr/bin/hello")})
"""

import bz2
import gzip
import hashlib
import io
import lzma
import stat
import struct
import tarfile
from dataclasses import dataclass
from pathlib import Path

from unwind_audit.zstd import zstd

COMPRESSORS = {
    "zstd": lambda data: zstd.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=0),
    "bzip2": lambda data: bz2.compress(data, 1),
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "none": lambda data: data,
}
INT16, INT32, INT64, STRING, BINARY, STRINGS, I18N = 3, 4, 5, 6, 7, 8, 9


@dataclass
class File:
    """Plain bytes stand for a file of mode 0755."""

    data: bytes
    mode: int = 0o755


@dataclass
class Symlink:
    target: str


@dataclass
class HardLink:
    same_as: str


def write_rpm(folder, name, files=None, *, version="1.0", release="1", arch="x86_64", **options):
    """Writes `rpm_bytes` under the usual file name in `folder`, and returns the path."""
    path = Path(folder, f"{name}-{version}-{release}.{arch}.rpm")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(rpm_bytes(name, files, version=version, release=release, arch=arch, **options))
    return path


def rpm_bytes(
    name,
    files=None,
    *,
    version="1.0",
    release="1",
    epoch=None,
    arch="x86_64",
    source=None,
    optflags=None,
    provides=(),
    requires=(),
    compression="zstd",
    format=4,
    payload=None,
    classify=False,
    elf_class=None,
):
    """`files` maps installed paths to contents. Format 3 has only MD5; arch `src` makes a source package.

    `payload` replaces the compressed payload, under digests that match it. With `classify`, the header
    says which files are ELF, as rpmbuild's does, or gives them `elf_class` instead.
    """
    rows = _rows(files or {})
    archive = _cpio(rows, stripped=format == 6)
    stored = COMPRESSORS[compression](archive) if payload is None else payload
    tags = {
        100: (STRINGS, ["C"]),
        1000: (STRING, [name]),
        1001: (STRING, [version]),
        1002: (STRING, [release]),
        1004: (I18N, [name]),
        1005: (I18N, [name]),
        1014: (STRING, ["MIT"]),
        1021: (STRING, ["linux"]),
        1022: (STRING, ["x86_64" if arch == "src" else arch]),
        1124: (STRING, ["cpio"]),
        **_dependencies((1047, 1112, 1113), [name, *provides]),
        **_dependencies((1049, 1048, 1050), requires),
        **_file_tags(rows, long=format == 6),
    }
    if classify:
        tags |= _classes(rows, format, elf_class)
    if arch == "src":
        tags[1106] = (INT32, [1])
    else:
        tags[1044] = (STRING, [f"{source or name}-{version}-{release}.src.rpm"])
    if epoch is not None:
        tags[1003] = (INT32, [epoch])
    if optflags is not None:
        tags[1122] = (STRING, [optflags])
    if compression != "none":
        tags[1125] = (STRING, [compression])
    if format > 3:
        tags |= {5092: (STRINGS, [hashlib.sha256(stored).hexdigest()]), 5093: (INT32, [8])}
    if format == 6:
        tags |= {5112: (INT64, [len(stored)]), 5113: (INT64, [len(archive)]), 5114: (INT32, [6])}
    header = _header(63, tags)
    signature = _header(62, _signature(header, stored, len(archive) if payload is None else None, format))
    label = _encode(f"{name}-{version}-{release}")[:65]
    lead = struct.pack(
        ">4sBxHH66sHH16x", b"\xed\xab\xee\xdb", 3 + (format == 6), arch == "src", 1, label, 1, 5
    )
    return b"".join((lead, signature, bytes(-len(signature) % 8), header, stored))


def _classes(rows, format, elf_class):
    indexes = [data.startswith(b"\x7fELF") for _, _, data, _ in rows]
    names = ["text/plain", "application/x-sharedlib"] if format == 6 else ["ASCII text", "ELF 64-bit"]
    if elf_class is not None:
        names[1] = elf_class
    first = 5115 if format == 6 else 1141
    return {first: (INT32, indexes), first + 1: (STRINGS, names[: 1 + any(indexes)])}


def _signature(header, stored, expanded_size, format):
    tags = {273: (STRING, [hashlib.sha256(header).hexdigest()])} if format > 3 else {}
    if format == 6:
        return tags | {279: (STRING, [hashlib.sha3_256(header).hexdigest()]), 999: (BINARY, bytes(32))}
    tags |= {
        1000: (INT32, [len(header) + len(stored)]),
        1004: (BINARY, hashlib.md5(header + stored).digest()),
    }
    if expanded_size is not None:
        tags[1007] = (INT32, [expanded_size])
    return tags | {1008: (BINARY, bytes(32))}


def _encode(text):
    return text.encode("utf-8", "surrogateescape")


def _rows(files):
    """(path, mode, data, inode) in order of path."""
    inodes = {path: number for number, path in enumerate(sorted(files), 1)}
    rows = []
    for path in sorted(files):
        first = files[path].same_as if isinstance(files[path], HardLink) else path
        item = File(files[first]) if isinstance(files[first], bytes) else files[first]
        if isinstance(item, Symlink):
            rows.append((path, stat.S_IFLNK | 0o777, _encode(item.target), inodes[first]))
        else:
            rows.append((path, stat.S_IFREG | item.mode, item.data, inodes[first]))
    return rows


def _cpio(rows, stripped):
    links = {}
    for index, row in enumerate(rows):
        links.setdefault(row[3], []).append(index)
    out = bytearray()
    for inode, indexes in links.items():
        for index in indexes:
            path, mode, data, _ = rows[index]
            data = data if index == indexes[-1] else b""
            name = b"." + _encode(path)
            out += b"07070X%08x" % index if stripped else _entry(name, inode, mode, len(indexes), len(data))
            out += bytes(-len(out) % 4) + data + bytes(-len(data) % 4)
    out += _entry(b"TRAILER!!!", 0, 0, 1, 0)
    return bytes(out) + bytes(-len(out) % 4)


def _entry(name, inode, mode, links, size):
    return (
        b"070701"
        + b"%08x" * 13 % (inode, mode, 0, 0, links, 0, size, 0, 0, 0, 0, len(name) + 1, 0)
        + name
        + b"\0"
    )


def _dependencies(numbers, names):
    values = ((STRINGS, list(names)), (INT32, [0] * len(names)), (STRINGS, [""] * len(names)))
    return dict(zip(numbers, values, strict=True)) if names else {}


def _file_tags(rows, long):
    if not rows:
        return {}
    paths, modes, contents, inodes = zip(*rows, strict=True)
    parts = [path.rpartition("/") for path in paths]
    folders = {folder: index for index, folder in enumerate(dict.fromkeys(part[0] for part in parts))}
    pairs = list(zip(modes, contents, strict=True))
    return {
        5008 if long else 1028: (INT64 if long else INT32, [len(data) for data in contents]),
        1030: (INT16, modes),
        1033: (INT16, [0] * len(rows)),
        1034: (INT32, [0] * len(rows)),
        1035: (STRINGS, [hashlib.sha256(d).hexdigest() if stat.S_ISREG(m) else "" for m, d in pairs]),
        1036: (STRINGS, [d.decode("utf-8", "surrogateescape") if stat.S_ISLNK(m) else "" for m, d in pairs]),
        1037: (INT32, [0] * len(rows)),
        1039: (STRINGS, ["root"] * len(rows)),
        1040: (STRINGS, ["root"] * len(rows)),
        1095: (INT32, [1] * len(rows)),
        1096: (INT32, inodes),
        1116: (INT32, [folders[part[0]] for part in parts]),
        1117: (STRINGS, [part[2] for part in parts]),
        1118: (STRINGS, [folder + "/" for folder in folders]),
        5011: (INT32, [8]),
    }


def _header(region, tags):
    index, store = [], bytearray()
    for tag, (kind, values) in sorted(tags.items()):
        if code := {INT16: "H", INT32: "I", INT64: "Q"}.get(kind):
            store += bytes(-len(store) % struct.calcsize(code))
            data = struct.pack(f">{len(values)}{code}", *values)
        else:
            data = values if kind == BINARY else _encode("\0".join(values)) + b"\0"
        index.append(struct.pack(">4I", tag, kind, len(store), len(values)))
        store += data
    index.insert(0, struct.pack(">4I", region, BINARY, len(store), 16))
    store += struct.pack(">IIiI", region, BINARY, -16 * len(index), 16)
    return b"\x8e\xad\xe8\x01\0\0\0\0" + struct.pack(">II", len(index), len(store)) + b"".join(index) + store


def tar_bytes(files, compression="none", format=tarfile.GNU_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for path, item in files.items():
            info = tarfile.TarInfo("." + path)
            item = File(item) if isinstance(item, bytes) else item
            if isinstance(item, Symlink):
                info.type, info.linkname = tarfile.SYMTYPE, item.target
            elif isinstance(item, HardLink):
                info.type, info.linkname = tarfile.LNKTYPE, "." + item.same_as
            else:
                info.size, info.mode = len(item.data), item.mode
            archive.addfile(info, io.BytesIO(item.data) if isinstance(item, File) else None)
    return COMPRESSORS[compression](buffer.getvalue())


def ar_bytes(members):
    """`members` are pairs of a name field and contents."""
    entries = (
        b"%-16s%-12d%-6d%-6d%-8o%-10d`\n" % (name.encode(), 0, 0, 0, 0o100644, len(data))
        + data
        + b"\n" * (len(data) % 2)
        for name, data in members
    )
    return b"!<arch>\n" + b"".join(entries)


def deb_bytes(name, files, *, version="1.0-1", arch="amd64", source=None, compression="xz", fields=""):
    control = f"Package: {name}\nSource: {source or name}\nVersion: {version}\nArchitecture: {arch}\n{fields}"
    sums = "".join(
        f"{hashlib.md5(d).hexdigest()}  {p[1:]}\n" for p, d in files.items() if isinstance(d, bytes)
    )
    suffix = {"zstd": ".zst", "gzip": ".gz", "bzip2": ".bz2", "none": ""}.get(compression, f".{compression}")
    return ar_bytes(
        [
            ("debian-binary", b"2.0\n"),
            ("control.tar.gz", tar_bytes({"/control": control.encode(), "/md5sums": _encode(sums)}, "gzip")),
            (f"data.tar{suffix}", tar_bytes(files, compression)),
        ]
    )


def write_tree(root, files):
    """The same `files`, unpacked below `root`."""
    for name, item in files.items():
        path = Path(f"{root}{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        item = File(item) if isinstance(item, bytes) else item
        if isinstance(item, Symlink):
            path.symlink_to(item.target)
        elif isinstance(item, HardLink):
            path.hardlink_to(f"{root}{item.same_as}")
        else:
            path.write_bytes(item.data)
            path.chmod(item.mode)
    return Path(root)
