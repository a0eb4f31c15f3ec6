"""The installed command against the independently labelled data."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.corpora import VARIANTS, corpus_path, recorded_arches
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.commands.replay import replay


@pytest.mark.system
@pytest.mark.parametrize("suite", ["codegen", "trees", "faults", "stacks", "effect", "forecast", "doctor"])
def test_every_figure_reaches_its_bar(data, suite):
    command = [sys.executable, Path(__file__).with_name("scoring"), "--suite", suite, "--data", data]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("arch", [arch for arch in recorded_arches() if not arch.startswith("mips")])
def test_replay_of_the_labelled_corpora_never_contradicts_the_kernel(arch):
    results = [replay(str(corpus_path(arch, variant)), (), Options()) for variant in VARIANTS]
    agreements = [result.recordings[0].agreement for result in results]
    assert [agreement.different for agreement in agreements] == [0, 0, 0]
    assert all(agreement.equal > 100 for agreement in agreements)
