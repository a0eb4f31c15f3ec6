"""Policies and waiver files. Seed it with tests/released/*.toml."""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["unwind_audit", "tomllib"]):
    from unwind_audit.errors import UsageError
    from unwind_audit.rules.config.document import Document
    from unwind_audit.rules.config.policy import parse_policy
    from unwind_audit.rules.config.waivers import parse_waivers


def one_input(data: bytes) -> None:
    for parse in (parse_policy, parse_waivers):
        with contextlib.suppress(UsageError):
            parse(Document("fuzz.toml", data.decode("latin-1")))


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
