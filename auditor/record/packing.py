"""Makes a corpus file of a recording."""

from pathlib import Path

from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.auditor.system.files import replacing_recording
from unwind_audit.errors import UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.unwind.corpus.writer import write_corpus
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import Mapping
from unwind_audit.unwind.walks.module import Module, is_generated


class NothingToPack(UnreadableInput):
    """Reports a recording that is whole but has no samples."""


@frozen
class Packed:
    samples: int
    changed: int  # Samples whose walks differ without the data that was taken out of them.
    missing: list[str]  # The paths of modules that stacks lead into and that were not found.
    info: RecordingInfo
    renamed: list[Path]  # The new name of an earlier recording that had the corpus's.


def pack(location: str, corpus: Path, finder: ModuleFinder, trust_stack_size: bool = False) -> Packed:
    options = ReplayOptions(trust_stack_size=trust_stack_size)
    missing: set[str] = set()
    renamed: list[Path] = []

    def find_and_note(mapping: Mapping) -> Module | None:
        module = recording.find_module(mapping)
        if module is None and not is_generated(mapping.path):
            missing.add(mapping.path)
        return module

    try:
        with (
            finder.open(location, options, every_event=True) as recording,
            replacing_recording(corpus, renamed) as file,
        ):
            written = write_corpus(recording, find_and_note, file, recording.name_code)
            if not written.samples:
                if recording.info.defects:
                    raise UnreadableInput(f"no sample can be read: {recording.info.defects[0]}")
                raise NothingToPack("it has no samples", "record a command that uses the CPU for longer")
    except UnreadableInput as error:
        raise type(error)(f"{shown(location)}: {error.message}", error.hint) from error
    return Packed(written.samples, written.changed, sorted(missing), recording.info, renamed)
