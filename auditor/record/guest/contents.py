"""Chooses what a guest holds: the programs that it runs, with all that they depend on."""

import posixpath
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from unwind_audit.auditor.inputs.dynamic import read_dynamic
from unwind_audit.auditor.record.guest.catalogue import Catalogue
from unwind_audit.auditor.record.guest.initramfs import Initramfs, Node, Unpacker, check_size, small_node
from unwind_audit.auditor.record.guest.packages import GuestPackage
from unwind_audit.auditor.record.guest.workload import Workload, named_in
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.file import MAGIC, Elf

_PATH = ("/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin", "/sbin")
# What init.sh runs, and the packages to suggest.
_TOOLS = {
    "sh": "bash (Fedora) or dash (Debian)",
    "perf": "perf (Fedora) or linux-perf (Debian)",
    "mount": "util-linux-core (Fedora) or mount (Debian)",
    **dict.fromkeys(("base64", "cp", "dd", "ln", "mkdir", "mv", "rm", "sleep", "tail"), "coreutils"),
}
# Names that an install script would have linked to one of these programs.
_STAND_INS = {
    **dict.fromkeys(_TOOLS.keys() - {"perf"}, ("busybox",)),
    "sh": ("dash", "bash", "busybox"),
    "awk": ("gawk", "mawk", "busybox"),
}
_INTERPRETER = re.compile(rb"#!\s*(?:\S*/env\s+(?:-\S+\s+)*)?(\S+)")
_ADD_IT = "add its package to the inputs, or name a repository that has it with --base"


class Absent(UnreadableInput):
    """No input has a program or package that the workload names."""


def check_tools(catalogue: Catalogue, unpacker: Unpacker) -> None:
    """Raises unless the inputs can make a guest that runs nothing."""
    _with_tools(catalogue, unpacker, []).complete()


def image_for(workload: Workload, catalogue: Catalogue, unpacker: Unpacker, own: Sequence[Node]) -> Initramfs:
    contents = _with_tools(catalogue, unpacker, own)
    unfound = [name for name in workload.programs if not contents.want_program(name)]
    _check_present([name for name in unfound if not name.startswith("/")])
    _check_present([f"the package {n}" for n in workload.packages if not contents.want(catalogue.named(n))])
    for name in named_in(f"{workload.setup}\n{workload.command}"):
        contents.want_program(name)
    image = contents.complete()
    _check_present([path for path in unfound if not image.file(path)])  # Repositories list few paths.
    return image


def _with_tools(catalogue: Catalogue, unpacker: Unpacker, own: Sequence[Node]) -> "_Contents":
    contents = _Contents(catalogue, unpacker, own)
    if absent := [name for name in _TOOLS if not contents.want_program(name)]:
        packages = ", ".join(dict.fromkeys(_TOOLS[name] for name in absent))
        raise UnreadableInput(
            f"the guest needs {', '.join(absent)}, which no input has",
            f"add these packages to the inputs, or name a repository that has them with --base: {packages}",
        )
    return contents


def _check_present(absent: Sequence[str]) -> None:
    if absent:
        raise Absent(f"no input has {', '.join(absent)}", _ADD_IT)


class _Contents:
    def __init__(self, catalogue: Catalogue, unpacker: Unpacker, own: Sequence[Node]) -> None:
        self._catalogue = catalogue
        self._unpacker = unpacker
        self._own = list(own)
        self._wanted: dict[GuestPackage, None] = {}
        self._programs: list[str] = []
        self._image = self._lay_out()

    def want(self, package: GuestPackage | None) -> bool:
        if package:
            self._wanted[package] = None
        return package is not None

    def want_program(self, name: str) -> bool:
        """Adds the package that holds the program, and tells whether an input has it."""
        if self._want_file(name):
            return True
        stand_in = next(filter(self._want_file, _STAND_INS.get(name, ())), None)
        if stand_in:
            self._own.append(small_node(f"/usr/bin/{name}", stat.S_IFLNK | 0o777, stand_in))
        return stand_in is not None

    def complete(self) -> Initramfs:
        """Returns the file system, with the libraries that the programs load and no package declared."""
        while True:
            self._image, count = self._lay_out(), len(self._wanted)
            unmet = list(self._want_what_programs_load())
            if len(self._wanted) == count:
                break
        if unmet:
            raise UnreadableInput(f"an unmet dependency: {unmet[0]}, which no input has", _ADD_IT)
        check_size(self._image.size)
        return self._image

    def _lay_out(self) -> Initramfs:
        packages = [*self._catalogue.whole, *self._catalogue.closure(self._wanted)]
        return Initramfs(chain(self._own, *map(self._unpacker.nodes, packages)))

    def _want_file(self, name: str) -> bool:
        if "/" in name and not name.startswith("/"):
            return False
        found = self._want_best(self._file(name), partial(self._catalogue.holder, _places(name)))
        if found and name not in self._programs:
            self._programs.append(name)
        return found

    def _want_best(self, present: Node | None, search: Callable[[bool], GuestPackage | None]) -> bool:
        """Takes the package that `search` finds, unless the file is here from an input as early."""
        package = search(not present)
        if package and (not present or package.rank < present.rank):
            self.want(package)
        return bool(package or present)

    def _file(self, name: str) -> Node | None:
        return next(filter(None, map(self._image.file, _places(name))), None)

    def _want_what_programs_load(self) -> Iterator[str]:
        """Adds the packages of the programs' libraries and interpreters, and yields those that none has."""
        by_name: dict[str, Node] = {}
        for path in self._image.nodes:
            if ".so" in (name := posixpath.basename(path)) and (file := self._image.file(path)):
                by_name[name] = min(by_name.get(name, file), file, key=lambda node: node.rank)
        todo = [file for name in self._programs if (file := self._file(name))]
        seen = set(todo)
        while todo:
            node = todo.pop()
            interpreter, sonames = _loads(node)
            if interpreter:
                self.want_program(interpreter)
            for soname in sonames:
                if not self._want_best(by_name.get(soname), partial(self._catalogue.library, soname)):
                    yield f"{node.path} needs {soname}"
            files = [self._file(interpreter) if interpreter else None, *map(by_name.get, sonames)]
            todo += [file for file in files if file and file not in seen]
            seen.update(todo)


def _places(name: str) -> list[str]:
    if posixpath.dirname(name) in ("/sbin", "/usr/sbin"):  # From Fedora 42 on, both are links to /usr/bin.
        return [name, f"/usr/bin/{posixpath.basename(name)}"]
    return [name] if name.startswith("/") else [f"{folder}/{name}" for folder in _PATH]


def _loads(node: Node) -> tuple[str, list[str]]:
    """Returns a script's interpreter, or the libraries of an ELF file."""
    head = node.data.read(0, min(node.data.size, 256))
    if script := _INTERPRETER.match(head):
        return decode_name(script[1]), []
    try:
        if head.startswith(MAGIC):
            dynamic = read_dynamic(Elf(node.data))
            return "", [posixpath.basename(name) for name in (*dynamic.needed, dynamic.interpreter) if name]
    except MalformedInput:  # The guest's loader will say so.
        pass
    return "", []
