"""Draws binaries that keep the chain from a folder of .deb files and wheels, without asking unwind-audit.

    python draw.py PACKAGES OUT SEED [LIST_TO_AVOID]

It copies 200 binaries to OUT and prints their list. A binary keeps the chain if objdump shows that three
quarters of the frames in a sample of its code are linked.
"""

import random
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

COUNT = 200
MOST_OF_A_PACKAGE = 60
SAMPLE = 100_000  # Bytes of code.
# What makes a frame, and what links one.
FRAMES = {
    "x86_64": (r"push +%rbp", r"mov +%rsp,%rbp"),
    "s390x": (r"(?:lay|aghi)\t%r15,-", r"stg\t%r\d+,0\(%r15\)"),
}


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def binaries(package):
    root = package.with_suffix("")
    if not root.exists():
        if package.suffix == ".deb":
            subprocess.run(["dpkg-deb", "-x", package, root], check=True)
        else:
            zipfile.ZipFile(package).extractall(root)
    for path in sorted(root.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    yield path.relative_to(root)


def keeps_chain(path, arch):
    text = re.search(r" \.text +(\w+) +(\w+)", output("objdump", "-h", path))
    if not text:
        return False
    size, vaddr = (int(number, 16) for number in text.groups())
    start = vaddr + max(0, size - SAMPLE) // 4 * 2
    window = (f"--start-address={start}", f"--stop-address={start + SAMPLE}")
    code = output("objdump", "-d", "-j", ".text", "--no-show-raw-insn", *window, path)
    made, linked = (len(re.findall(pattern, code)) for pattern in FRAMES[arch])
    return made >= 3 and 4 * linked >= 3 * made


def main(packages, out, seed, avoid=None):
    shuffled = random.Random(seed)
    seen = {tuple(line.split()[1:]) for line in Path(avoid).read_text().splitlines()} if avoid else set()
    pool = []
    for package in sorted([*Path(packages).glob("*.deb"), *Path(packages).glob("*.whl")]):
        paths = [path for path in binaries(package) if (package.name, str(path)) not in seen]
        pool += [(package, path) for path in shuffled.sample(paths, min(len(paths), MOST_OF_A_PACKAGE))]
    shuffled.shuffle(pool)
    Path(out).mkdir()
    drawn = []
    for package, path in pool:
        arch = "s390x" if "s390x" in package.name else "x86_64"
        if len(drawn) < COUNT and keeps_chain(package.with_suffix("") / path, arch):
            shutil.copy(package.with_suffix("") / path, Path(out, f"{len(drawn)}-{path.name}"))
            drawn.append(f"{arch} {package.name} {path}")
    print(*sorted(drawn), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
