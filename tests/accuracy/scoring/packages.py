"""Findings on the RPM trees, against what was planted in them."""

import json
from collections import defaultdict

from product import result

FAULT_RULES = {
    "noehframe": "eh-frame",
    "stubehframe": "eh-frame",
    "noehhdr": "eh-frame-hdr",
    "asmnocfi": "cfi-gap",
    "nobuildid": "build-id",
    "nodbgpkg": "debuginfo-missing",
    "otherbuild": "debuginfo-mismatch",
    "badcrc": "debuglink",
    "oestyle": "debug-layout",
    "wrongplace": "debug-layout",
    "dangling": "build-id-link",
    "nodwz": "dwz-missing",
    "unstripped": "unstripped",
    "nodwarf": "debuginfo-empty",
}


def trees(data, tally):
    """A rebuild, before and after."""
    for name in ("before", "after"):
        tree = data / "rpm-trees" / name
        status, audit = result(tree)
        tally.add("a tree with violations exits 1", 100, status == 1, f"{name}: exit {status}")
        chains = {
            (p["name"], p["arch"], b["path"]): b["chain"] for p in audit["packages"] for b in p["binaries"]
        }
        blamed = {
            (f["package"], f["arch"], f["path"])
            for f in audit["findings"]
            if f["rule"] in ("frame-pointer", "backchain")
        }
        for planted in json.loads((tree / "expected.json").read_text())["planted"]:
            for path, file in planted.get("files", {}).items():
                key, expected = (
                    (planted["package"], planted["arch"], path),
                    file["flags"].replace("mixed", "partial"),
                )
                tally.add(
                    "binary's chain",
                    100,
                    chains.get(key) == expected,
                    f"{name} {key}: {chains.get(key)}, not {expected}",
                )
                tally.add(
                    "finding exactly where due", 100, (key in blamed) == (expected != "on"), f"{name} {key}"
                )


def faults(data, tally):
    """One planted table or debug-file fault per package."""
    tree = data / "rpm-trees" / "faults"
    fired = defaultdict(set)
    _, audit = result(tree)
    for finding in audit["findings"]:
        if finding["severity"] != "note":
            fired[finding["path"]].add(finding["rule"])
    seen = {binary["path"] for package in audit["packages"] for binary in package["binaries"]}
    for planted in json.loads((tree / "expected.json").read_text())["planted"]:
        for path in planted["files"]:
            if path in planted["affected"]:
                tally.add(
                    "planted fault named",
                    100,
                    FAULT_RULES[planted["package"]] in fired[path],
                    f"{path}: {sorted(fired[path])}",
                )
            else:
                tally.add(
                    "sound file left alone",
                    100,
                    path in seen and not fired[path],
                    f"{path}: {sorted(fired[path])}",
                )
