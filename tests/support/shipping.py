"""Writes wheels, conda and Arch packages, container images and package databases, as their tools do."""

import hashlib
import json
import sqlite3

from support.rpmwriter import COMPRESSORS, rpm_bytes, tar_bytes
from support.wrapping import zip_bytes


def dist_info(name, version="1.0", files=(), platform="manylinux_2_28_x86_64", generator="setuptools (80)"):
    folder = f"/{name.replace('-', '_')}-{version}.dist-info"
    return {
        f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{folder}/WHEEL": f"Generator: {generator}\nTag: cp311-abi3-{platform}\n".encode(),
        f"{folder}/RECORD": "".join(f"{path.lstrip('/')},,\n" for path in files).encode(),
    }


def wheel_bytes(name, files, **options):
    return zip_bytes(files | dist_info(name, files=files, **options))


def conda_record(name, files=(), subdir="linux-64"):
    record = {"name": name, "version": "1.0", "build": "h0_0", "subdir": subdir}
    return json.dumps(record | {"files": [path.lstrip("/") for path in files]}).encode()


def conda_bytes(name, files, **options):
    info = tar_bytes({"/info/index.json": conda_record(name, **options)}, "zstd")
    return zip_bytes({f"/pkg-{name}.tar.zst": tar_bytes(files, "zstd"), f"/info-{name}.tar.zst": info})


def old_conda_bytes(name, files):
    return tar_bytes(files | {"/info/index.json": conda_record(name)}, "bzip2")


def pacman_bytes(name, files, base=None):
    info = f"# makepkg\npkgname = {name}\npkgbase = {base or name}\npkgver = 1:1.0-2\narch = x86_64\n"
    return tar_bytes({"/.PKGINFO": info.encode()} | files, "zstd")


def dpkg_database(packages):
    """`packages` gives the paths of each NAME or NAME:ARCH. Its source package is NAME-source."""
    files, status = {}, ""
    for qualified, paths in packages.items():
        name, _, arch = qualified.partition(":")
        files[f"/var/lib/dpkg/info/{qualified}.list"] = "".join(f"{p}\n" for p in ("/.", *paths)).encode()
        status += f"Package: {name}\nStatus: install ok installed\nArchitecture: {arch or 'amd64'}\n"
        status += f"Source: {name}-source (1-1)\nVersion: 1-1+b1\nDescription: a\n b\n\n"
    return files | {"/var/lib/dpkg/status": status.encode()}


def rpm_database(packages):
    """Has the two tables that are read. A test with the real rpm checks that they are as rpm makes them."""
    database = sqlite3.connect(":memory:")
    database.executescript(
        "PRAGMA page_size = 512; CREATE TABLE Packages (hnum INTEGER PRIMARY KEY, blob BLOB);"
        "CREATE TABLE Basenames (key TEXT, hnum INTEGER, idx INTEGER)"
    )
    for number, (name, paths) in enumerate(packages.items()):
        rpm = rpm_bytes(name, dict.fromkeys(paths, b"x"), source=f"{name}-source", payload=b"")
        header = rpm[rpm.rindex(b"\x8e\xad\xe8\x01") + 8 :]
        database.execute("INSERT INTO Packages VALUES (?, ?)", (number, header))
        rows = [(path.rpartition("/")[2], number, index) for index, path in enumerate(sorted(paths))]
        database.executemany("INSERT INTO Basenames VALUES (?, ?, ?)", rows)
    database.commit()
    data = database.serialize()
    database.close()
    return {"/usr/lib/sysimage/rpm/rpmdb.sqlite": data}


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _config(arch, tars):
    rootfs = {"type": "layers", "diff_ids": [*map(_digest, tars)]}
    return {"architecture": arch, "os": "unknown" if arch == "unknown" else "linux", "rootfs": rootfs}


def oci_files(platforms, tag="example.org/app:1"):
    """`platforms` gives the layers of each architecture, and a layer is as `tar_bytes` takes it."""
    files = {"/oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        files[f"/blobs/{_digest(data).replace(':', '/')}"] = data
        return {"digest": _digest(data), "size": len(data)}

    def manifest(arch, layers):
        tars = [*map(tar_bytes, layers)]
        return blob(
            {"config": blob(_config(arch, tars)), "layers": [blob(COMPRESSORS["gzip"](t)) for t in tars]}
        )

    top = blob({"manifests": [manifest(*platform) for platform in platforms.items()]})
    index = {"manifests": [top | {"annotations": {"io.containerd.image.name": tag}}]}
    return files | {"/index.json": json.dumps(index).encode()}


def docker_files(layers, tag="example.org/app:1"):
    """Returns what `docker save` wrote before Docker 25."""
    tars = [*map(tar_bytes, layers)]
    config = json.dumps(_config("amd64", tars)).encode()
    paths = [f"{number:064x}/layer.tar" for number in range(len(tars))]
    manifest = [{"Config": f"{_digest(config)[7:]}.json", "RepoTags": [tag], "Layers": paths}]
    files = {f"/{path}": data for path, data in zip(paths, tars, strict=True)}
    return files | {f"/{manifest[0]['Config']}": config, "/manifest.json": json.dumps(manifest).encode()}
