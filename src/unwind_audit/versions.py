"""Takes the versions out of a path, so that a file is still known after an upgrade."""

import re

_VERSION = re.compile(
    r"""
      (?<=\.so)(?:\.\d\w*)+(?=$|/)              # libfoo.so.1.2.3
    | -[0-9a-f]{16}(?![0-9a-z])                 # Rust's libstd-0123456789abcdef.so
    | (?<=\d)-[0-9A-Za-z]{20,22}(?=-ghc|/)      # GHC's unit ids
    | (?<=python)\d+\.\d+(?=[td]\b)             # python3.14t is another program than python3.14
    | (?<!\d)\d+(?:\.\d+)+                      # python3.12, libfoo-2.4.so
      (?:[a-z](?![a-z])|[-~^+._]?(?:rc|alpha|beta|pre|git|svn)[0-9a-f]*|[-~^+._]\d+(?![a-z]))*
    | (?<=/llvm)\d+(?=/)                        # /usr/lib64/llvm19/
    | \.(?:fc|el|eln)\d+(?:_\d+)?(?![a-z])      # .fc42
    | (?<=-)\d+(?:[~^]\w+)?-\d+(?=\.(?:fc|el))  # libsystemd-shared-258~rc1-2.fc43.so
    | (?<=[-/])\d+(?=$|[-/]|\.so)               # gcc/14/cc1, clang-19, cpython-312-x86_64-linux-gnu.so
    """,
    re.VERBOSE,
)


def unversioned(path: str) -> str:
    """Digits that are part of a name stay: bzip2, sha256sum, lib64, x86_64."""
    return _VERSION.sub("", path)
