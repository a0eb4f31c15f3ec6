"""Opens a recording, whatever its container and wherever it comes from."""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import BinaryIO

from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.unwind.elf.blob import Blob, FileBlob
from unwind_audit.unwind.elf.spill import spilled
from unwind_audit.unwind.perf.header import PIPE_HEADER_SIZE, is_perf_data, is_pipe
from unwind_audit.unwind.perf.perfdata import PerfFiles, PerfPipe
from unwind_audit.unwind.perf.recording import SampleSource
from unwind_audit.unwind.perf.sample import AddressSpace

STANDARD_INPUT = "-"
_THREAD_FILE = re.compile(r"data\.(\d+)")


@contextmanager
def open_recording(
    location: str | os.PathLike[str], trust_stack_size: bool = False
) -> Iterator[SampleSource]:
    """Opens a perf.data file or directory, a corpus, a named pipe, or `-` for standard input.

    `trust_stack_size` takes a whole stack dump as valid where the kernel says that none of it is.
    """
    with ExitStack() as stack:
        try:
            recording = _open(os.fspath(location), trust_stack_size, stack)
        except OSError as error:
            denied = isinstance(error, PermissionError)
            hint = "perf.data is readable only by the user who recorded it" if denied else ""
            raise UnreadableInput(error.strerror or str(error), hint) from error
        if location != STANDARD_INPUT and not isinstance(recording, PerfPipe):
            recording.info.location = os.fspath(location)
        yield recording


def _open(location: str, trust_stack_size: bool, stack: ExitStack) -> SampleSource:
    if location == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise UnreadableInput("standard input is not a file or a pipe", "try: perf record -o - ... | ...")
        return _from_stream(sys.stdin.buffer, trust_stack_size, stack)
    if _is_thread_directory(location):
        return _from_directory(location, trust_stack_size, stack)
    if os.path.isdir(location):
        raise UnreadableInput("this directory is not one that `perf record --threads` wrote")
    return _from_stream(stack.enter_context(open_without_waiting(location)), trust_stack_size, stack)


def open_without_waiting(path: str) -> BinaryIO:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # Else a named pipe with no writer would hang.
    os.set_blocking(descriptor, True)
    return open(descriptor, "rb")


def _is_corpus(head: bytes) -> bool:
    from unwind_audit.unwind.corpus.format import MAGIC

    return head.startswith(MAGIC)


def _is_thread_directory(path: str) -> bool:
    return os.path.isfile(os.path.join(path, "data"))


def _from_directory(path: str, trust_stack_size: bool, stack: ExitStack) -> SampleSource:
    numbers = {int(match[1]) for match in map(_THREAD_FILE.fullmatch, os.listdir(path)) if match}
    files: list[Blob] = []
    for name in ["data", *(f"data.{number}" for number in range(len(numbers)))]:
        if not os.path.isfile(os.path.join(path, name)):
            raise UnreadableInput(f"the directory lacks the file {name}")
        files.append(FileBlob(stack.enter_context(open_without_waiting(os.path.join(path, name)))))
    return PerfFiles(files, trust_stack_size)


def _from_stream(file: BinaryIO, trust_stack_size: bool, stack: ExitStack) -> SampleSource:
    head = file.read(PIPE_HEADER_SIZE)
    if not is_perf_data(head) and not _is_corpus(head):
        raise MalformedInput("not a perf.data file or a corpus" if head else "it is empty")
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        if is_perf_data(head) and is_pipe(head):
            return PerfPipe(head, file.read, trust_stack_size)
        from unwind_audit.auditor.inputs.archives.stream import chunks_of

        # The other formats are read in any order, so `ssh host cat perf.data |` needs a copy.
        file = stack.enter_context(spilled(chain([head], chunks_of(file)), "the recording").file)
    if is_perf_data(head):
        return PerfFiles([FileBlob(file)], trust_stack_size)
    from unwind_audit.unwind.corpus.reader import Corpus  # Slow to import, and every audit imports this file.

    file.seek(0)
    return Corpus(file)


def mapped_paths(location: str) -> tuple[str, list[str]]:
    """Returns the kernel's `uname -m`, and the paths that the sampled processes had mapped."""
    paths: set[str] = set()
    latest: dict[int, AddressSpace] = {}
    with open_recording(location) as recording:
        for sample in recording.samples():
            if latest.get(sample.pid) is not sample.space:
                latest[sample.pid] = sample.space
                paths.update(mapping.path for mapping in sample.space.mappings)
    return recording.info.machine, sorted(path for path in paths if path.startswith("/"))
