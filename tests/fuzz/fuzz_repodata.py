"""Repository metadata. Seed it with a plain primary.xml, a metalink, and APT's Packages and sources."""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.auditor.inputs.refs import Selection
    from unwind_audit.auditor.sources.apt import parse_stanzas
    from unwind_audit.auditor.sources.apt_sources import binary_suites
    from unwind_audit.auditor.sources.choice import choose
    from unwind_audit.auditor.sources.mirrors import parse_metalink
    from unwind_audit.auditor.sources.repository import Repository, parse_primary
    from unwind_audit.errors import MalformedInput, UnreadableInput

REPOSITORIES = (Repository(("http://127.0.0.1/os",)), Repository(("tree/os",), remote=False, root="tree"))


def one_input(data: bytes) -> None:
    for repository in REPOSITORIES:
        with contextlib.suppress(MalformedInput):
            for ref in choose(parse_primary([data], repository), Selection()).refs:
                assert ref.location.lower().startswith("http" if ref.remote else "tree/")
    with contextlib.suppress(MalformedInput):
        parse_metalink(data)
    with contextlib.suppress(MalformedInput):
        list(parse_stanzas([data]))
    for one_line_style in (False, True):
        with contextlib.suppress(UnreadableInput):
            binary_suites(data.decode(errors="replace"), one_line_style)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
