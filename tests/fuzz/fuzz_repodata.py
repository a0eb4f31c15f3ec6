"""Repository metadata. Seed it with an uncompressed primary.xml and a metalink."""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["unwind_audit"]):
    from unwind_audit.auditor.inputs.refs import Selection
    from unwind_audit.auditor.sources.choice import choose
    from unwind_audit.auditor.sources.mirrors import parse_metalink
    from unwind_audit.auditor.sources.repository import Repository, parse_primary
    from unwind_audit.errors import MalformedInput

REPOSITORIES = (Repository(("http://127.0.0.1/os",)), Repository(("tree/os",), remote=False, root="tree"))


def one_input(data: bytes) -> None:
    for repository in REPOSITORIES:
        with contextlib.suppress(MalformedInput):
            for ref in choose(parse_primary([data], repository), Selection()).refs:
                assert ref.location.lower().startswith("http" if ref.remote else "tree/")
    with contextlib.suppress(MalformedInput):
        parse_metalink(data)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
