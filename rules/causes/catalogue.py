"""The reasons why a binary's chain is not `on`, and what to do about each.

The ids are stored in results, so they never change. diagnosis.py chooses among them.
"""

from dataclasses import dataclass
from inspect import cleandoc

from unwind_audit.rules.causes.remedies import flags_for, own_switch, packaging_lines
from unwind_audit.rules.facts.package import PackageKind
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.verdicts.toolchain import Toolchain


@dataclass(frozen=True, slots=True)
class Cause:
    """In a fix, `{flags}` stands for the options that the architecture needs."""

    id: str
    title: str  # Completes "9 calling functions lack a usable frame pointer: ".
    explanation: str
    fix: str
    variables: tuple[str, ...] = ()  # That a spec or debian/rules can add the options to.
    unasked_fix: str = ""  # In place of `fix`, where compilers keep the chain unless they are told not to.
    repaired_by_rebuild: bool = True

    def fix_for(self, arch: Architecture, toolchain: Toolchain, kind: PackageKind = PackageKind.FILE) -> str:
        is_rust = self is RUST or (self is LEAF_OMITTED and toolchain is Toolchain.RUST)
        flags = flags_for(arch, Toolchain.RUST if is_rust else Toolchain.C)
        if arch.keeps_unasked and self.unasked_fix:
            return self.unasked_fix.format(flags=flags)
        fix = own_switch(toolchain, arch) if self is OTHER_TOOLCHAIN else ""
        fix = (fix or self.fix).format(flags=flags)
        variables = RUST.variables if is_rust else self.variables
        lines = packaging_lines(kind, variables, flags, arch) if variables else ""
        return f"{fix} {lines}".strip()


CAUSES: dict[str, Cause] = {}
_C = ("CFLAGS", "CXXFLAGS")


def _cause(
    id: str,
    title: str,
    explanation: str,
    fix: str,
    variables: tuple[str, ...] = (),
    unasked: str = "",
    rebuild: bool = True,
) -> Cause:
    CAUSES[id] = Cause(id, title, cleandoc(explanation), fix, variables, unasked, rebuild)
    return CAUSES[id]


OPTED_OUT = _cause(
    "opted-out",
    "the spec opted out, or the distribution does not ask for the flag",
    """The package's OPTFLAGS, which is the value of `%{optflags}` in its build, lacks the flag, so
    the compiler was never asked. Either the spec turned it off, or the distribution's macros do not
    set it for this architecture: stock Fedora asks for nothing on s390x and i686.

    If the distribution does not ask for it and you do not mean to change that, audit with the
    distribution's own policy, such as `--policy fedora`.
    """,
    "If the spec has `%undefine _include_frame_pointers` or takes the flag out of `%{{optflags}}`, remove "
    "that. If not, add `{flags}` to the distribution's macros, or to the spec.",
    _C,
)

FLAGS_IGNORED = _cause(
    "flags-ignored",
    "the build ignored the distribution's flags",
    """The package's OPTFLAGS has the flag, but the code was compiled without it. OPTFLAGS records
    what rpm offered, not what the compiler was given. Usually a Makefile assigns CFLAGS instead of
    adding to it, or the build adds `-fomit-frame-pointer` after the distribution's flags, and the
    last option wins. The build log shows the real command lines.
    """,
    "Make the build keep the distribution's flags: run `%set_build_flags`, change `CFLAGS =` in the "
    'Makefile to `CFLAGS +=` or pass `CFLAGS="%{{optflags}}"` to make, and let no later option cancel '
    "`{flags}`.",
)

FLAG_MISSING = _cause(
    "flag-missing",
    "it was compiled without the flag",
    """The code shows that the compiler was not given the flag. Only an RPM records which flags the
    distribution offered, so for any other file the audit cannot tell whether the build was never
    asked or did not listen. In a stripped file, assembly can look the same; its debug file tells.
    On Ubuntu, look for `qa=-framepointer` in DEB_BUILD_MAINT_OPTIONS.
    """,
    "Rebuild with `{flags}` at the end of CFLAGS and CXXFLAGS, and let no later option cancel that.",
    _C,
)

FLAG_CANCELLED = _cause(
    "flag-cancelled",
    "the build passes `-fomit-frame-pointer`",
    """On aarch64 compilers keep frame records unless they are told not to, so the package's own build
    passes `-fomit-frame-pointer`. On other architectures, the options that DWARF records show it.
    Configure scripts tend to put the option after the distribution's flags, and the last one wins.
    """,
    "Find `-fomit-frame-pointer` in the build log, and take it out of the configure script, Makefile or "
    "meson.build that adds it. Adding `{flags}` to CFLAGS does not cure this, since the last option wins.",
)

ESCAPED_OBJECT = _cause(
    "escaped-object",
    "some objects or a static library were built without the flag",
    """Part of the binary is sound, so the flag reached the build, but not every object. The usual
    ones are a bundled library with a build system of its own, a directory whose Makefile sets its
    own CFLAGS, and a static library from another package that was built without the flag.

    With the debug file among the inputs, the finding names the source files. An object that was
    compiled without `-g` has no source file there, so only its functions are named.
    """,
    "Pass `{flags}` to the part of the build that compiles these functions. If they come from another "
    "package's static library, rebuild that package first.",
    unasked="Find `-fomit-frame-pointer` in the part of the build that compiles these functions, or in a "
    "pragma, and take it out: adding to CFLAGS does not cure this. If they come from another package's "
    "static library, repair that package first.",
)

LEAF_OMITTED = _cause(
    "leaf-omitted",
    "the compiler was allowed to leave frames out of leaves",
    """The binary keeps its frames at calls, but was compiled with `-momit-leaf-frame-pointer`, which is
    the default of Clang and rustc on aarch64. A function that makes no call and runs out of registers
    then takes the frame register too, and the kernel's walk ends in every sample inside it.
    """,
    "Rebuild with `{flags}`, and let no later option cancel that.",
    _C,
)

OVERRIDDEN = _cause(
    "overridden-in-source",
    "the source overrides the flag",
    """These functions come from source files that were compiled with the flag, yet they have no frame
    that can be followed. An `optimize` pragma or attribute does that: in some GCC releases any such
    pragma resets the option, even one that does not mention frame pointers. So does a function that
    is written in an `asm` block.
    """,
    "Look in these source files for `#pragma GCC optimize`, `__attribute__((optimize))` and `asm` blocks. "
    'Remove the override, or make it keep the frame, as `optimize("no-omit-frame-pointer")` does.',
)

ASSEMBLY = _cause(
    "assembly",
    "the code is assembly, which no compiler flag repairs",
    """Assembly that makes calls has to set up its own frame, and all assembly must leave the frame
    register alone. Known assembly does not stop a binary from being `on`. DWARF tells which functions are
    assembly; without it, their shapes, their symbols and their lack of a table entry may.
    """,
    "Make the assembly set up a frame and leave the frame register alone, or build the portable C version "
    "if there is one.",
    rebuild=False,
)

TOOLCHAIN = _cause(
    "toolchain",
    "the code comes prebuilt with the toolchain",
    """Start-up files, the compiler's support library and the linker's stubs are linked into every
    binary as they are. An audit does not count them, but a recording can have samples in them.
    """,
    "No option of this package reaches the code. Rebuild the C library and the compiler with `{flags}`.",
    rebuild=False,
)

FRAME_POINTER_ONLY = _cause(
    "frame-pointer-only",
    "it was built with a frame pointer, but the kernel follows only the back chain",
    """On s390x, `-fno-omit-frame-pointer` sets up r11, which the kernel's walker never reads. The
    walker follows the back chain at the bottom of each frame, and only `-mbackchain` stores that.
    """,
    "Rebuild with `-mbackchain`. `-fno-omit-frame-pointer` does not help on s390x, and can go.",
    _C,
)

PACKED_STACK = _cause(
    "packed-stack",
    "`-mpacked-stack` puts the back chain where the kernel does not look",
    """On s390x, `-mpacked-stack` moves the back chain from offset 0 of the frame to offset 152, and
    the return address with it. That is the layout of the kernel's own stacks; its walker of user
    stacks reads only the standard one.
    """,
    "Remove `-mpacked-stack` from the build, and keep `-mbackchain`.",
)

NOT_APCS = _cause(
    "not-apcs",
    "its frame records are not the APCS frames that the kernel follows",
    """On 32-bit Arm, `-fno-omit-frame-pointer` makes a frame record that the kernel's walker misreads.
    The walker knows only the older APCS layout, which GCC makes with `-mapcs-frame` and Clang cannot
    make at all.
    """,
    "Rebuild with GCC and `{flags}`.",
    _C,
)

THUMB = _cause(
    "thumb",
    "it is Thumb code, which the kernel cannot walk",
    """Thumb code keeps its frame pointer in r7 and has no APCS frames, so no flag makes it walkable.
    Building for the Arm instruction set does, at the price of larger code. Without that, profilers
    have to unwind from the tables, as `perf record --call-graph dwarf` does.
    """,
    "Rebuild as Arm code with GCC and `{flags}`, and let no later `-mthumb` cancel that.",
    _C,
)

RUST = _cause(
    "rust",
    "rustc was not asked to keep frames",
    """rustc does not read CFLAGS. The standard library that the Rust project ships keeps frame
    pointers, so most of a program can look sound while none of its own crates is. The option is
    `-C force-frame-pointers=yes`; on s390x it is `-C target-feature=+backchain`, which is unstable.
    """,
    "Rebuild with `{flags}` in RUSTFLAGS. If only the standard library's functions are left, the "
    "toolchain itself was built without it.",
    ("RUSTFLAGS",),
)

FORTRAN = _cause(
    "fortran",
    "gfortran was not given the flag",
    """The binary holds Fortran. gfortran takes GCC's options, but builds hand them to it in FFLAGS and
    FCFLAGS, so adding to CFLAGS repairs only the C that is linked with it.
    """,
    "Rebuild with `{flags}` at the end of FFLAGS and FCFLAGS, and of CFLAGS and CXXFLAGS if it has C too.",
    ("FFLAGS", "FCFLAGS", *_C),
)

GO = _cause(
    "go",
    "Go's compiler does not make frames that the kernel can follow here",
    """Go links frame records on x86_64 and aarch64 without being asked. On other architectures it does
    not, and it has no option for it. Go's own profiler is not affected.
    """,
    "No build option repairs this. Profile the program with Go's pprof.",
    rebuild=False,
)

GO_RUNTIME = _cause(
    "go-runtime",
    "the code is assembly of Go's runtime",
    """Some routines of Go's runtime and its internal packages are written by hand and use the frame
    register for data. They come with the Go toolchain, and are in every program that it builds.
    """,
    "No build option repairs this, but newer releases of Go keep frames in more of these routines. Build "
    "with a current one, or profile the program with Go's pprof.",
    rebuild=False,
)

CGO = _cause(
    "cgo",
    "the C code of this Go program was compiled without the flag",
    """The Go code keeps its frame records, but cgo hands the C parts to the C compiler with options of
    its own.
    """,
    "Rebuild with `-O2 -g {flags}` in CGO_CFLAGS and CGO_CXXFLAGS, and rebuild any static library that it "
    "links.",
    unasked="Take `-fomit-frame-pointer` out of CGO_CFLAGS and the `#cgo` lines, and out of the build of any "
    "static library that it links.",
)

OTHER_TOOLCHAIN = _cause(
    "other-toolchain",
    "the code comes from a compiler that does not take the distribution's flags",
    """The file bears the marks of a compiler that CFLAGS do not reach: OCaml's, GHC, Free Pascal, LDC or
    GDC, or any other that its debug information names. Some of these have a switch of their own, and
    some use the register for their own ends. The finding says which.
    """,
    "Use that compiler's own switch for frame pointers if it has one.",
    rebuild=False,
)

UNDETERMINED = _cause(
    "undetermined",
    "the evidence does not tell why",
    """Some functions cannot be followed, but they do not lie together as the functions of one object
    do, or they have no table entry, and no debug information says where they came from. They may be
    assembly, generated code, or small objects that were built without the flag. Or the whole build lacks
    the flag, and the other functions have a frame only because they use `alloca`.
    """,
    "Give the debug file among the inputs, or run `unwind-audit inspect` on the file, to see "
    "what the functions are. Compiled ones need `{flags}`; assembly has to set up its own frames.",
    unasked="Give the debug file among the inputs, or run `unwind-audit inspect` on the file, "
    "to see what the functions are. For compiled ones, take `-fomit-frame-pointer` out of the build; "
    "assembly has to set up its own frames.",
)
