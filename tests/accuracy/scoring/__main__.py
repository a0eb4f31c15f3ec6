"""Scores the installed unwind-audit on the labelled set. Exits 0 only if every figure reaches its bar."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from dataset import unpack
from diagnoses import doctor
from packages import faults, trees
from rebuilds import effect, forecast
from samples import stacks
from tally import Tally
from verdicts import codegen

SUITES = {suite.__name__: suite for suite in (codegen, trees, faults, stacks, effect, forecast, doctor)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=SUITES, help="only this suite; repeatable")
    parser.add_argument("--data", type=Path, help="the set, if it is already unpacked")
    options, holds = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data.resolve() if options.data else unpack(Path(scratch))
        os.chdir(scratch)  # So that no settings, cache or server of the user's has a say.
        os.environ.update(HOME=scratch, XDG_CACHE_HOME=scratch, DEBUGINFOD_URLS="")
        for name in options.suite or SUITES:
            print(f"\n{name}: {SUITES[name].__doc__}")
            tally = Tally()
            SUITES[name](data, tally)
            holds &= tally.report()
    sys.exit(not holds)


if __name__ == "__main__":
    main()
