"""Verdicts on the matrix, against each function's label."""

import json
from pathlib import Path

from product import result


def verdict_at(functions, address):
    return next(
        (f["verdict"] for f in functions if f["start"] <= address < f["start"] + f["size"]), "unknown"
    )


def codegen(data, tally):
    """Verdicts per function and per file."""
    labels = {path: json.loads(path.read_text()) for path in sorted(data.glob("matrix/*/*/truth.json"))}
    labels = {str(p.parent / t["file"]): t for p, t in labels.items() if t["kernel_walker"]}
    found = {file["path"]: file for file in result("inspect", *labels)[1]["files"]}
    for path, truth in labels.items():
        file, build = found.get(path, {"functions": [], "chain": None}), Path(path).parent.name
        scored = [f for f in truth["functions"] if f["origin"] != "toolchain" and f["expect"] != "either"]
        for function in scored:
            said = verdict_at(file["functions"], function["start"])
            coarse = "lacks" if said in ("skips", "breaks") else said
            right, where = (
                coarse == function["expect"],
                f"{build} {function['name']}: {said}, not {function['expect']}",
            )
            if function["origin"] == "assembly":
                tally.add("deceptive assembly, right", 60, right, where)
            elif function["fde"]:
                tally.add(f"functions with an FDE, right, {truth['arch']}", 99.5, right, where)
                tally.add("functions with an FDE, no false keeps", 100, right or said != "keeps", where)
                if right and function["detail"] in ("skips", "breaks"):
                    tally.add(
                        "skips told from breaks",
                        98,
                        said == function["detail"],
                        f"{build} {function['name']}: {said}",
                    )
            elif truth["arch"] == "armv7":  # the linker merges equal neighbours in .ARM.exidx
                tally.add("ARM functions, right", 70, right, where)
                tally.add(
                    "ARM functions, no false keeps",
                    99,
                    (said, function["expect"]) != ("keeps", "lacks"),
                    where,
                )
            else:
                tally.add("functions without an FDE, right", 80, right, where)
                tally.add("functions without an FDE, right or unknown", 99, right or said == "unknown", where)
        lacking = sum(f["expect"] == "lacks" for f in scored)
        keeping = sum(f["expect"] == "keeps" for f in scored)
        if lacking >= 8 and "-asm-" not in build:
            tally.add(
                "files lacking the flag, caught",
                100,
                file["chain"] in ("off", "partial"),
                f"{build}: {file['chain']}",
            )
        elif lacking == 0 and keeping >= 5 and "-notables-" not in build:
            tally.add("walkable files, passed", 100, file["chain"] == "on", f"{build}: {file['chain']}")
