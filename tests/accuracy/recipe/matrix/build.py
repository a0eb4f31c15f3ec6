"""usage: build.py WORK BUILT [NAME_REGEX]

Builds and labels the matrix into BUILT/matrix. Sources, objects and unstripped libraries stay in WORK.
"""

import os
import random
import re
import sys
from pathlib import Path

from assembly_sources import ASM, asm_unit
from c_sources import c_unit, cxx_unit
from variants import variants


def write_sources(folder):
    chance = random.Random(1)
    for unit in ("u0", "u1", "u2"):
        (folder / f"{unit}.c").write_text(c_unit(chance, unit))
    (folder / "cxx.cc").write_text(cxx_unit(chance, "u0"))
    for arch in ASM:
        (folder / f"asm-{arch}.s").write_text(asm_unit(arch))


def main(work, built, pattern=""):
    out = Path(built, "matrix").resolve()
    for folder in ("src", "obj", "full"):
        Path(work, folder).mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    write_sources(Path("src"))
    for name, build in variants():
        if re.search(pattern, name):
            print(name, flush=True)
            build(out)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
