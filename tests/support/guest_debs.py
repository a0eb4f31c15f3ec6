"""usage: guest_debs.py SOURCES FOLDER

Fills FOLDER for $UNWIND_AUDIT_TEST_DEBS: the s390x packages of the tests that boot a guest, and all that they
depend on. SOURCES is an APT `.sources` or `.list` file of a suite with Linux 6.10 or later.
"""

import shutil
import sys
from pathlib import Path

from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.catalogue import Catalogue, listed

WANTED = ("linux-image-s390x", "linux-perf", "dash", "coreutils", "mount", "systemd")


def main(sources, folder):
    cache, layers = GuestCache(enabled=False), listed([sources], "s390x")
    catalogue = Catalogue(layers, "s390x", cache)
    for problem in (*layers[0][1].problems, *catalogue.problems):
        sys.exit(f"{problem.input}: {problem.message}")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for package in catalogue.closure([catalogue.named(name) or sys.exit(f"no {name}") for name in WANTED]):
        shutil.copyfile(
            cache.local(package.ref).location, Path(folder, f"{package.name}_{package.version}.deb")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
