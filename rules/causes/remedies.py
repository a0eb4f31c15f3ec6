"""The options that a compiler needs, and the lines that hand them to a package's build."""

from unwind_audit.rules.facts.package import PackageKind
from unwind_audit.unwind.architecture import Architecture, ChainKind
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_RUST_FLAGS = {
    ChainKind.FRAME_POINTER: "-C force-frame-pointers=yes",
    ChainKind.BACKCHAIN: "-C target-feature=+backchain",
}
_RPM_MACROS = {"CFLAGS": "optflags %{optflags}", "RUSTFLAGS": "build_rustflags %{?build_rustflags}"}
# dpkg-buildflags makes these variables anew, and takes additions under another name.
_DPKG_VARIABLES = ("CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS")

# For the compilers that the distribution's flags do not reach. `{flags}` stands for GCC's options.
OWN_SWITCHES = {
    Toolchain.OCAML: "Rebuild with an OCaml that was configured with `--enable-frame-pointers`.",
    Toolchain.GHC: "GHC keeps Haskell's stack apart from the machine's, and no option changes that. Profile "
    "the program with GHC's own profiler.",
    Toolchain.FREE_PASCAL: "Give Free Pascal `-OoNOSTACKFRAME` after its `-O` option. Its run-time library "
    "comes prebuilt, and stays as it is.",
    Toolchain.LDC: "Give ldc2 `--frame-pointer=all`, as through DFLAGS.",
    Toolchain.GDC: "Give gdc `{flags}`, as through DFLAGS.",
}


def flags_for(arch: Architecture, toolchain: Toolchain) -> str:
    if toolchain is Toolchain.RUST:
        return _RUST_FLAGS.get(arch.chain_kind, "")
    return " ".join(arch.flags) or "the distribution's flags"


def own_switch(toolchain: Toolchain, arch: Architecture) -> str:
    """Empty for a compiler that we do not know."""
    if toolchain is Toolchain.OCAML and arch.name not in ("x86_64", "aarch64"):
        return f"OCaml has no option for this on {arch.name}."
    if toolchain is Toolchain.FREE_PASCAL and arch.chain_kind is ChainKind.BACKCHAIN:
        return f"Free Pascal has no option for this on {arch.name}."
    return OWN_SWITCHES.get(toolchain, "")


def packaging_lines(kind: PackageKind, variables: tuple[str, ...], flags: str, arch: Architecture) -> str:
    """A package builds for every architecture, and compilers refuse the options of the others."""
    if kind is PackageKind.RPM:
        return spec_lines(variables, flags, arch.rpm_name or arch.name)
    if kind is PackageKind.DEB:
        return rules_line(variables, flags, arch.deb_name or arch.name)
    return ""


def spec_lines(variables: tuple[str, ...], flags: str, arches: str) -> str:
    if macro := _RPM_MACROS.get(variables[0]):
        where, line = "at the top of the spec", f"%global {macro} {flags}"
    else:
        where = "at the top of the spec's %build"
        line = "export " + " ".join(f'{name}="${name} {flags}"' for name in variables)
    return f"Put three lines {where}: `%ifarch {arches}`, `{line}` and `%endif`."


def rules_line(variables: tuple[str, ...], flags: str, arches: str) -> str:
    first, *others = (f"DEB_{name}_MAINT_APPEND" if name in _DPKG_VARIABLES else name for name in variables)
    line = f"export {first} += $(if $(filter {arches},$(DEB_HOST_ARCH)),{flags})"
    same = f", and the same for {', '.join(others)}" if others else ""
    return f"Put this at the top of debian/rules: `{line}`{same}."
