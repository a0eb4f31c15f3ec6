"""Reads what init.sh writes to the guest's console. The packages' code can write there too."""

import binascii
import re
from collections import deque
from collections.abc import Callable
from typing import BinaryIO

from unwind_audit.errors import UnreadableInput
from unwind_audit.text import decode_name, printable

MAX_OUTPUT_BYTES = 1 << 30  # Of the files, in base64.
MAX_TEXT_BYTES = 4 << 20
_LONGEST_LINE = 300
_LAST_LINES = 12
_MESSAGE = re.compile(rb"@guest (\w+) ?([\w.-]{0,20})$")
_OUT_OF_MEMORY = re.compile(r"Initramfs unpacking failed|Out of memory|deadlocked on memory")
_NOT_FOUND = "127"  # The shell's status.

# For each step: what the progress says, and who is at fault if it fails.
_STEPS = {
    "boot": ("booting", "the guest's start-up"),
    "perf": ("trying perf", "perf"),
    "setup": ("setting up", "the set-up"),
    "warm-up": ("warming up", "the command"),
    "count": ("counting instructions", "a later run of the command"),
    "sample": ("sampling", "perf, or a later run of the command,"),
    "cost": ("sampling for the forecast of the cost", "perf, or a later run of the command,"),
    "send": ("fetching the samples", "sending the samples"),
}


class Console:
    """Follows one boot. The guest can send only the files that `files` names."""

    def __init__(self, files: dict[str, BinaryIO], on_step: Callable[[str], None]) -> None:
        self.done = False
        self.counts: list[int] = []
        self.overhead = 0
        self._files = files
        self._on_step = on_step
        self._receiving: BinaryIO | None = None
        self._step = "boot"
        self._lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._panic = ""
        self._partial = b""
        self._bytes = self._text_bytes = 0
        on_step(_STEPS[self._step][0])

    def feed(self, data: bytes) -> None:
        self._bytes += len(data)
        self._text_bytes += 0 if self._receiving else len(data)
        if self._bytes > MAX_OUTPUT_BYTES or self._text_bytes > MAX_TEXT_BYTES:
            raise self.fault("the guest wrote more to its console than the limit")
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = partial[-_LONGEST_LINE:]
        for line in lines:
            self._read(line.strip(b"\r"))

    def fault(self, message: str, hint: str = "") -> UnreadableInput:
        lines = " | ".join(self._lines)
        return UnreadableInput(f"{message}; its last lines: {lines}" if lines else message, hint)

    def ended(self, status: int) -> UnreadableInput:
        """Returns the error for a QEMU that ended before the guest was done."""
        self.feed(b"\n")
        if self._panic:
            hint = "try another kernel with --kernel" if self._step == "boot" else ""
            return self.fault(f"the guest's kernel panicked while {self.doing}: {self._panic}", hint)
        if status:
            return self.fault(f"QEMU ended with status {status} while {self.doing}")
        return self.fault(f"the guest shut down while {self.doing}")

    @property
    def doing(self) -> str:
        return _STEPS[self._step][0]

    def _read(self, line: bytes) -> None:
        if message := _MESSAGE.search(line):
            self._obey(message[1].decode(), message[2].decode())
        elif self._receiving:
            try:
                self._receiving.write(binascii.a2b_base64(line, strict_mode=True))
            except binascii.Error:
                self._note(line)
                raise self.fault("the guest's samples arrived damaged") from None
        elif line.strip():
            self._note(line)

    def _note(self, line: bytes) -> None:
        text = printable(decode_name(line[:_LONGEST_LINE]).expandtabs(1).strip())
        if not self._panic:  # What follows a panic is the kernel's own stack.
            self._lines.append(text)
            self._panic = text.partition("Kernel panic - not syncing: ")[2]
        if _OUT_OF_MEMORY.search(text):
            raise self.fault(
                f"the guest ran out of memory while {self.doing}", "give it fewer or smaller files"
            )

    def _obey(self, verb: str, word: str) -> None:
        culprit = _STEPS[self._step][1]
        match verb:
            case "step" if word in _STEPS and word != self._step:
                self._step = word
                self._lines.clear()
                self._on_step(self.doing)
            case "log" if self._step != "boot":
                self._lines.clear()
            case "instructions" if word.isdecimal():
                self.counts.append(int(word))
            case "overhead" if word.isdecimal():
                self.overhead = int(word)
            case "file" | "end":
                self._receiving = self._files.get(word)
            case "done":
                self.done = True
            case "failed" if word == _NOT_FOUND:
                hint = "add its package to the inputs, or name it in `programs` of a workload file"
                raise self.fault(f"{culprit} needs a program or library that is not in the guest", hint)
            case "failed":
                raise self.fault(f"{culprit} failed in the guest with status {word}")
            case "stuck":
                raise self.fault(f"the guest hung: {culprit} had not ended after 63 s on the guest's clock")
