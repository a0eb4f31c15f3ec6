"""Gives the options that a compiler needs, and the lines that hand them to a package's build."""

from typing import NamedTuple

from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.unwind.architecture import Architecture, ChainKind
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_RUST_FLAGS = {
    ChainKind.FRAME_POINTER: "-C force-frame-pointers=yes",
    ChainKind.BACKCHAIN: "-C target-feature=+backchain",
}
# `%global optflags %{optflags} ...` would expand the macro at once, and so undo a spec's later switches, such
# as `%global _lto_cflags %{nil}`. `macrobody` copies the definition unexpanded. It needs rpm 4.16.
_RPM_MACROS = {
    "CFLAGS": "optflags %{macrobody:optflags}",
    "RUSTFLAGS": "build_rustflags %{?build_rustflags:%{macrobody:build_rustflags}}",
}
# dpkg-buildflags makes these variables anew, and takes additions under another name.
_DPKG_VARIABLES = ("CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS")
_MACHINES = {"arm": "armv7l"}  # Where `uname -m` differs from our name.
_CONDA_PLATFORMS = {"x86_64": "64", "i686": "32"}
_SETUPTOOLS = ("setuptools", "bdist_wheel")

# For the compilers that the distribution's flags do not reach. `{flags}` stands for GCC's options.
OWN_SWITCHES = {
    Toolchain.OCAML: "Rebuild with an OCaml that was configured with `--enable-frame-pointers`.",
    Toolchain.GHC: "No option repairs this, because GHC keeps Haskell's stack apart from the machine's. "
    "Profile the program with GHC's own profiler.",
    Toolchain.FREE_PASCAL: "Give Free Pascal `-OoNOSTACKFRAME` after its `-O` option. That does not repair "
    "its run-time library, which comes prebuilt.",
    Toolchain.LDC: "Give ldc2 `--frame-pointer=all`, for example in DFLAGS.",
    Toolchain.GDC: "Give gdc `{flags}`, for example in DFLAGS.",
    Toolchain.ZIG: "Give zig `-fno-omit-frame-pointer`, or set `.omit_frame_pointer = false` in build.zig.",
}


class Paste(NamedTuple):
    """Lines for a packager to paste."""

    where: str  # Completes "Add these lines ".
    lines: tuple[str, ...]

    def fix(self, lead: str = "Add") -> str:
        """Returns the text of a fix: one sentence, and then each line by itself, in backquotes."""
        return "\n".join([f"{lead} these lines {self.where}:", *(f"`{line}`" for line in self.lines)])


def flags_for(arch: Architecture, toolchain: Toolchain) -> str:
    if toolchain is Toolchain.RUST:
        return _RUST_FLAGS.get(arch.chain_kind, "")
    return " ".join(arch.flags) or "the distribution's flags"


def own_switch(toolchain: Toolchain, arch: Architecture) -> str:
    """Returns the fix for a compiler that takes no CFLAGS. It is empty for one that we do not know."""
    if toolchain is Toolchain.OCAML and arch.name not in ("x86_64", "aarch64"):
        return f"OCaml has no option for this on {arch.name}."
    if toolchain is Toolchain.FREE_PASCAL and arch.chain_kind is ChainKind.BACKCHAIN:
        return f"Free Pascal has no option for this on {arch.name}."
    return OWN_SWITCHES.get(toolchain, "")


def packaging_lines(package: PackageFacts, flags: dict[str, str], arch: Architecture) -> Paste | None:
    """Returns the lines that add each of `flags` to the variable that is its key, on this architecture alone.

    A package builds for every architecture, and compilers refuse the options of the others.
    """
    machine = _MACHINES.get(arch.name, arch.name)
    match package.kind:
        case PackageKind.RPM:
            return _spec_lines(flags, arch.rpm_name or arch.name)
        case PackageKind.DEB:
            return _rules_lines(flags, arch.deb_name or arch.name)
        case PackageKind.WHEEL:
            return _cibuildwheel_lines(flags, machine, package.builder)
        case PackageKind.CONDA:
            test = f"$target_platform == linux-{_CONDA_PLATFORMS.get(machine, machine)}"
            return _shell_lines("at the top of the recipe's build script", test, flags)
        case PackageKind.PACMAN:
            return _shell_lines("at the top of the PKGBUILD's build()", f"$CARCH == {machine}", flags)
    return None


def _spec_lines(flags: dict[str, str], arches: str) -> Paste:
    if next(iter(flags)) in _RPM_MACROS:  # rpm makes CXXFLAGS from the same macro as CFLAGS.
        where = "at the top of the spec"
        lines = [f"%global {_RPM_MACROS[name]} {flags[name]}" for name in flags if name in _RPM_MACROS]
    else:
        where, lines = "to the spec's %build, just before it configures or compiles", _exports(flags)
    return Paste(where, (f"%ifarch {arches}", *lines, "%endif"))


def _rules_lines(flags: dict[str, str], arches: str) -> Paste:
    names = {name: f"DEB_{name}_MAINT_APPEND" if name in _DPKG_VARIABLES else name for name in flags}
    return Paste(
        "to debian/rules, below its own settings of flags and above any `include`",
        (
            f"ifneq (,$(filter {arches},$(DEB_HOST_ARCH)))",
            *(f"export {names[name]} += {flags[name]}" for name in flags),
            "endif",
        ),
    )


def _cibuildwheel_lines(flags: dict[str, str], machine: str, builder: str) -> Paste:
    if builder in _SETUPTOOLS and "CFLAGS" in flags:
        # setuptools lets CFLAGS replace the interpreter's own options, such as -O3. CPPFLAGS adds to them.
        others = {name: flags[name] for name in flags if name not in ("CFLAGS", "CXXFLAGS")}
        flags = {"CPPFLAGS": flags["CFLAGS"], **others}
    return Paste(
        "to pyproject.toml if cibuildwheel builds the wheel, or else export the same variables",
        (
            "[[tool.cibuildwheel.overrides]]",
            f'select = "*linux_{machine}"',
            'inherit.environment = "append"',
            *(f'environment.{name} = "${name} {flags[name]}"' for name in flags),
        ),
    )


def _shell_lines(where: str, test: str, flags: dict[str, str]) -> Paste:
    return Paste(where, (f"if [[ {test} ]]; then", *(f"  {line}" for line in _exports(flags)), "fi"))


def _exports(flags: dict[str, str]) -> list[str]:
    return [f'export {name}="${name} {flags[name]}"' for name in flags]
