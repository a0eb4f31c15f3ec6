"""Lists the causes of a broken chain, each with its explanation and its fix.

The ids are stored in results, so they never change. choice.py chooses among them.
"""

from unwind_audit.frozen import frozen
from unwind_audit.rules.causes.remedies import flags_for, own_switch, packaging_lines
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.architecture import Architecture, ChainKind
from unwind_audit.unwind.elf.dwarf.producers import opposite
from unwind_audit.unwind.verdicts.toolchain import Toolchain


@frozen
class Cause:
    """Describes a reason for a broken chain.

    In a fix, `{flags}` stands for the options that the architecture needs, `{opposite}` for the option that
    cancels them, and `{code}` for the code at fault.
    """

    id: str
    title: str  # Completes "9 calling functions lack a usable frame pointer: ".
    explanation: str
    fix: str
    variables: tuple[str, ...] = ()  # A spec or debian/rules can add the options to these, in place of `fix`.
    cancelled_fix: str = ""  # Replaces `fix` where an option cancels the flag, or the compiler's default.
    repaired_by_rebuild: bool = True
    is_beyond_flags: bool = False  # No option of any package's build reaches the code.

    def offers_option(self, fix: str) -> bool:
        """Tells whether the code's compiler has an option for the chain.

        A result stores no toolchain, so for `other-toolchain` only the finding's fix shows that.
        """
        return self is not GO and (self is not OTHER_TOOLCHAIN or "`" in fix)

    def fix_for(
        self,
        arch: Architecture,
        toolchain: Toolchain,
        package: PackageFacts | None = None,
        *,
        cancelled: bool = False,
        code: str = "this code",
        has_rust: bool = False,
    ) -> str:
        """Returns the fix for a binary of this package. `has_rust` adds the option for its Rust."""
        is_rust = toolchain is Toolchain.RUST and self in (RUST, RUST_LIBRARY, LEAF_OMITTED, PREBUILT)
        flags, rust_flags = flags_for(arch, Toolchain.C), flags_for(arch, Toolchain.RUST)
        words = {"flags": rust_flags if is_rust else flags, "code": code, "opposite": "an option"}
        if arch.flags:
            words["opposite"] = opposite(arch.flags[0])
        if (cancelled or arch.keeps_unasked) and self.cancelled_fix:
            return self.cancelled_fix.format(**words)
        if self is OTHER_TOOLCHAIN:
            return (own_switch(toolchain, arch) or self.fix).format(**words)
        added = {} if is_rust else dict.fromkeys(self.variables, flags)
        if self.variables and (is_rust or has_rust):
            added["RUSTFLAGS"] = rust_flags
        if added and package and (paste := packaging_lines(package, added, arch)):
            may_opt_out = self is OPTED_OUT and arch.chain_kind is ChainKind.FRAME_POINTER
            return paste.fix(_UNLESS_OPTED_OUT) if may_opt_out else paste.fix()
        fix = (RUST.fix if is_rust and self.variables else self.fix).format(**words)
        return f"{fix} Its Rust needs `{rust_flags}` in RUSTFLAGS." if has_rust and not is_rust else fix


CAUSES: dict[str, Cause] = {}
_C = ("CFLAGS", "CXXFLAGS")
_UNLESS_OPTED_OUT = "Remove `%undefine _include_frame_pointers` from the spec. If it has no such line, add"


def _listed(cause: Cause) -> Cause:
    CAUSES[cause.id] = cause
    return cause


OPTED_OUT = _listed(
    Cause(
        "opted-out",
        "the package's build flags do not include the flag",
        """An RPM records the value of `%{optflags}` in its header, as OPTFLAGS. Here that does not have the
        flag, so the compiler was never given it. Either the spec turned it off, or the distribution does not
        set it for this architecture: Fedora sets nothing on s390x and i686.

        If the distribution does not ask for the flag and you do not mean to change that, audit with its own
        policy, such as `--policy fedora`.""",
        "Add `{flags}` to `%{{optflags}}`, in the spec or in the distribution's macros.",
        _C,
        cancelled_fix="Find where the spec adds `{opposite}` to `%{{optflags}}`, and put `{flags}` there.",
    )
)

FLAGS_IGNORED = _listed(
    Cause(
        "flags-ignored",
        "the build ignored the distribution's flags",
        """The code was not compiled with the package's OPTFLAGS: it does not have the flag, or is not even
        optimised. OPTFLAGS records what rpm offered, not what the compiler was given. Usually a Makefile
        assigns CFLAGS instead of adding to it. The build log shows the real command lines.""",
        "Make the build keep the distribution's flags: change `CFLAGS =` to `CFLAGS +=` in its Makefile, and "
        "begin %build with `%set_build_flags`. Then check that the build log shows `{flags}`, and "
        "no later option that cancels it.",
    )
)

# The fix where it is other packages, and not an RPM's header, that show that the flag was offered.
FLAGS_IGNORED_UNLIKE_OTHERS = (
    "Other packages get the flag from the distribution now, so this build drops the distribution's flags. "
    'Look for a Makefile that assigns `CFLAGS =`, and pass it the flags with `make CFLAGS="$(CFLAGS)"`.'
)

FLAG_MISSING = _listed(
    Cause(
        "flag-missing",
        "it was compiled without the flag",
        """The code shows that the compiler was not given the flag. Only an RPM records which flags the
        distribution offered, so for any other file the audit cannot tell whether the flag was never offered
        or the build ignored it. If the build log does not show the flag after the fix, the build ignores
        CFLAGS. On Ubuntu, also look for `qa=-framepointer` in DEB_BUILD_MAINT_OPTIONS.""",
        "Rebuild with `{flags}` at the end of CFLAGS and CXXFLAGS.",
        _C,
    )
)

FLAG_CANCELLED = _listed(
    Cause(
        "flag-cancelled",
        "the build turns the chain off, with `-fomit-frame-pointer` or `-mno-backchain`",
        """The build passes `-fomit-frame-pointer`, or `-mno-backchain` on s390x. Configure scripts tend to
        put such an option after the distribution's flags, and the last one wins, so adding the flag to CFLAGS
        does not help. DWARF or OPTFLAGS shows the option. On aarch64 the code is proof enough, because
        compilers keep frame pointers there unless they are told not to.""",
        "Find `{opposite}` in the build log, and put `{flags}` in its place in the spec, configure script, "
        "Makefile or meson.build that adds it.",
    )
)

ESCAPED_OBJECT = _listed(
    Cause(
        "escaped-object",
        "this code was compiled without the flag, unlike the rest",
        """The flag reached the build, but not every object in it. The usual ones are a bundled library with
        a build system of its own, a directory whose Makefile sets its own CFLAGS, and a static library from
        another package.

        The finding names the source files if DWARF or the symbol table is among the inputs, in the binary or
        in its debug file. DWARF also shows each file's options.""",
        "Make the build compile {code} with `{flags}`, and let no later option cancel that. If it comes from "
        "another package's static library, rebuild that package first.",
        cancelled_fix="Find `{opposite}` where the build compiles {code}, and put `{flags}` in its place. "
        "Adding to CFLAGS does not help, because the last option wins.",
    )
)

STATIC_LIBRARY = _listed(
    Cause(
        "static-library",
        "the code was linked in from another package's static library",
        """The functions at fault have the same names and sizes as those of a static library among the inputs,
        which another source package built. This package's own code keeps the chain.""",
        "Rebuild {code} with `{flags}` first, and then rebuild this package unchanged.",
    )
)

LEAF_OMITTED = _listed(
    Cause(
        "leaf-omitted",
        "the compiler was allowed to omit the frame pointer in leaves",
        """The binary was compiled with `-momit-leaf-frame-pointer`, which is the default of Clang and rustc
        on aarch64. A leaf is a function that makes no call. One that runs out of registers then uses the
        frame register for data, and every sample inside it loses its whole stack.""",
        "Rebuild with `{flags}` at the end of CFLAGS and CXXFLAGS.",
        _C,
    )
)

OVERRIDDEN = _listed(
    Cause(
        "overridden-in-source",
        "the source code overrides the flag",
        """The source files were compiled with the flag, yet these functions have no frame that the kernel can
        follow. An `optimize` pragma or attribute does that. In some GCC releases any such pragma resets the
        flag, even one that does not mention frame pointers. A function that is written in an `asm` block
        looks the same.""",
        "Look in {code} for `#pragma GCC optimize` and `__attribute__((optimize))`. Remove it, or end its "
        'list with `"no-omit-frame-pointer"`. A function in an `asm` block has to set up its own frame.',
    )
)

ASSEMBLY = _listed(
    Cause(
        "assembly",
        "the code is assembly, which no compiler flag repairs",
        """Assembly that makes calls has to set up its own frame, and no assembly may use the frame register
        for data. Known assembly does not fail a binary. DWARF tells which functions are assembly. Without
        DWARF, the audit goes by their instructions, their symbols and their missing unwind table entries.""",
        "Make the assembly set up a frame and leave the frame register alone, or build the portable C "
        "version if there is one.",
        repaired_by_rebuild=False,
        is_beyond_flags=True,
    )
)

TOOLCHAIN = _listed(
    Cause(
        "toolchain",
        "the code comes prebuilt with the toolchain",
        """Start-up files, the compiler's support library and the linker's stubs are linked into every binary
        as they are. An audit does not count them, but a recording can have samples in them.""",
        "No option of this package reaches the code. Rebuild the C library and the compiler with `{flags}`.",
        repaired_by_rebuild=False,
        is_beyond_flags=True,
    )
)

PREBUILT = _listed(
    Cause(
        "prebuilt",
        "it came prebuilt, so this package's flags did not reach it",
        """The binary lies in a wheel, jar or conda package inside this package, or among the libraries that
        auditwheel copied into a wheel. The package's own build usually did not compile it.""",
        "Build {code} from source with `{flags}`, or ask its makers to do so.",
        repaired_by_rebuild=False,
    )
)

FRAME_POINTER_ONLY = _listed(
    Cause(
        "frame-pointer-only",
        "it was built with a frame pointer, but the kernel follows only the back chain",
        """On s390x, `-fno-omit-frame-pointer` sets up r11, which the kernel never reads. The kernel follows
        the back chain at the bottom of each frame, and only `-mbackchain` stores that.""",
        "Rebuild with `-mbackchain` at the end of CFLAGS and CXXFLAGS.",
        _C,
    )
)

PACKED_STACK = _listed(
    Cause(
        "packed-stack",
        "`-mpacked-stack` puts the back chain where the kernel does not look",
        """On s390x, `-mpacked-stack` moves the back chain from offset 0 of the frame to offset 152. The
        kernel lays out its own stacks that way, but expects the standard layout in user stacks.""",
        "Remove `-mpacked-stack` from the build, and keep `-mbackchain`.",
    )
)

NOT_APCS = _listed(
    Cause(
        "not-apcs",
        "its frames are not the APCS frames that the kernel follows",
        """On 32-bit Arm, `-fno-omit-frame-pointer` makes a frame that the kernel misreads. The kernel knows
        only the older APCS layout, which GCC makes with `-mapcs-frame` and Clang cannot make at all.""",
        "Rebuild with GCC and `{flags}`.",
        _C,
    )
)

THUMB = _listed(
    Cause(
        "thumb",
        "it is Thumb code, which the kernel cannot walk",
        """Thumb code keeps its frame pointer in r7 and has no APCS frames, so the kernel cannot follow it.
        Building for the Arm instruction set repairs that, at the price of larger code. Otherwise profilers
        have to use the unwind tables, as `perf record --call-graph dwarf` does.""",
        "Rebuild as Arm code with GCC and `{flags}`, and remove any later `-mthumb`.",
        _C,
    )
)

RUST = _listed(
    Cause(
        "rust",
        "rustc was not asked to keep the chain",
        """rustc does not read CFLAGS. The standard library that the Rust project ships keeps frame pointers,
        so most of a program can keep them while its own crates do not. The option is
        `-C force-frame-pointers=yes`. On s390x it is `-C target-feature=+backchain`, which is unstable.""",
        "Rebuild with `{flags}` in RUSTFLAGS.",
        ("RUSTFLAGS",),
    )
)

RUST_LIBRARY = _listed(
    Cause(
        "rust-standard-library",
        "Rust's standard library comes prebuilt without it",
        """The program's own crate keeps the chain, so RUSTFLAGS is right. The standard library is part of the
        toolchain, and is linked in as it is. It has no back chain on s390x, and no frame pointers before
        Rust 1.79.""",
        "No option of this package reaches the code. Use a Rust toolchain whose standard library was built "
        "with `{flags}`.",
        repaired_by_rebuild=False,
        is_beyond_flags=True,
    )
)

FORTRAN = _listed(
    Cause(
        "fortran",
        "gfortran was not given the flag",
        """gfortran takes GCC's options, but builds hand them to it in FFLAGS and FCFLAGS. Adding to CFLAGS
        repairs only the C that is linked with the Fortran.""",
        "Rebuild with `{flags}` at the end of FFLAGS and FCFLAGS, and of CFLAGS and CXXFLAGS for any C.",
        ("FFLAGS", "FCFLAGS", *_C),
    )
)

GO = _listed(
    Cause(
        "go",
        "Go's compiler makes no frames that the kernel can follow on this architecture",
        """Go keeps frame pointers on x86_64 and aarch64 by default. On other architectures it does not, and
        has no option for it. Go's own profiler is not affected.""",
        "No build option repairs this. Profile the program with Go's pprof.",
        repaired_by_rebuild=False,
    )
)

GO_RUNTIME = _listed(
    Cause(
        "go-runtime",
        "the code is assembly in Go's runtime",
        """Some routines of Go's runtime are written by hand and use the frame register for data. They come
        with the Go toolchain, and are in every program that it builds.""",
        "No build option repairs this, but newer releases of Go keep frames in more of these routines. Build "
        "with a current one, or profile the program with Go's pprof.",
        repaired_by_rebuild=False,
        is_beyond_flags=True,
    )
)

CGO = _listed(
    Cause(
        "cgo",
        "the C code of this Go program was compiled without the flag",
        """The Go code keeps its frame pointers, but cgo hands the C parts to the C compiler with options of
        its own.""",
        "Rebuild with `-O2 -g {flags}` in CGO_CFLAGS and CGO_CXXFLAGS, and rebuild any static library that "
        "it links.",
        cancelled_fix="Remove `{opposite}` from CGO_CFLAGS, from the `#cgo` lines, and from the build of any "
        "static library that it links.",
    )
)

OTHER_TOOLCHAIN = _listed(
    Cause(
        "other-toolchain",
        "the code comes from a compiler that does not take the distribution's flags",
        """The code was made by a compiler that does not read CFLAGS: OCaml's, GHC, Free Pascal, LDC, GDC,
        Zig, or another that DWARF names. Some of these have an option of their own, and some need the
        register for something else.""",
        "Use that compiler's own option for frame pointers, if it has one.",
        repaired_by_rebuild=False,
    )
)

UNDETERMINED = _listed(
    Cause(
        "undetermined",
        "the evidence does not tell why",
        """The kernel cannot follow some functions, and neither their code nor debug information shows where
        they came from. They may be assembly, generated code, or small objects that were compiled without the
        flag.""",
        "Audit again with the debug file among the inputs, or run `unwind-audit inspect` on the file. "
        "Compiled functions need `{flags}`, and assembly has to set up its own frames.",
        cancelled_fix="Audit again with the debug file among the inputs, or run `unwind-audit inspect` on "
        "the file. For compiled functions, remove `{opposite}` from the build. Assembly has to set up its "
        "own frames.",
    )
)
