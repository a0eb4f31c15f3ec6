"""Fuzzes the ELF, symbol, CFI and Go readers and the judging of code.

    PYTHONPATH=tests python tests/fuzz/fuzz_elf.py DIR -max_total_time=120

It writes its seeds to DIR first.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from support.judging import read_everything, seeds

    SEEDS = list(seeds())
    for seed in SEEDS:  # Each architecture's decoder is imported on first use.
        read_everything(seed)

if __name__ == "__main__":
    for number, seed in enumerate(SEEDS):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, read_everything)
    atheris.Fuzz()
