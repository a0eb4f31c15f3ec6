"""The ways in which a file gets wrapped. Each of WRAPPERS takes the member's path and bytes."""

import io
import zipfile

from support.rpmwriter import COMPRESSORS, tar_bytes


def zip_bytes(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path.lstrip("/"), data)
    return buffer.getvalue()


def _cpio(path, data):
    fields = (1, 0o100644, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path) + 1, 0)
    header = b"070701" + b"%08x" * 13 % fields + path.encode() + b"\0"
    return header + bytes(-len(header) % 4) + data


WRAPPERS = {
    "gzip": lambda path, data: COMPRESSORS["gzip"](data),
    "zstd": lambda path, data: COMPRESSORS["zstd"](data),
    "tar": lambda path, data: tar_bytes({path: data}),
    "tar.gz": lambda path, data: tar_bytes({path: data}, "gzip"),
    "zip": lambda path, data: zip_bytes({path: data}),
    "cpio": _cpio,
    "iso": lambda path, data: bytes(32768) + b"\1CD001".ljust(2048, b"\0") + data,
}
