"""Each sample's stacks, against the kernel's chain and gdb's."""

import json
from collections import defaultdict

from product import run


def addresses(values):
    return [int(value, 16) for value in values or []]


def source_backed_frames(truth):
    """gdb's frames down to main or the thread function, where the source code confirms them."""
    frames = truth["gdb"] if truth.get("gdb_vs_source") == "exact" else []
    own = [i for i, frame in enumerate(frames) if in_workload(frame) and frame["sym"] != "_start"]
    frames = frames[: own[-1] + 1] if own else []
    return frames if all(frame["dso"] for frame in frames) else []


def in_workload(frame):
    return (frame["dso"] or "").startswith("/opt/workload") and frame["sym"]


def stacks(data, tally):
    """Every sample: the reference walk against gdb, the replayed walk against the kernel's own chain."""
    for corpus in sorted(data.glob("recordings/*/*/corpus.uac")):
        folder = corpus.parent
        arch, name = folder.parent.name, f"{folder.parent.name}/{folder.name}"
        _, text = run("stacks", corpus, "--format", "jsonl")
        samples = [json.loads(line) for line in text.splitlines()]
        truths = [json.loads(line) for line in (folder / "truth.jsonl").read_text().splitlines()]
        tally.add(
            "recordings read whole",
            100,
            len(samples) == len(truths),
            f"{name}: {len(samples)} of {len(truths)} samples",
        )
        by_key = {(sample["tid"], sample["time"]): sample for sample in samples}
        for truth in truths:
            sample = defaultdict(lambda: None, by_key.get((truth["tid"], truth["time"]), {}))
            where = f"{name} sample {truth['index']}"
            score_replay(arch, folder.name, truth, sample, where, tally)
            score_reference(arch, folder.name, truth, sample, where, tally)


def score_replay(arch, variant, truth, sample, where, tally):
    kernel, replayed = addresses(truth["kernel_user_chain"]), addresses(sample["replayed"])
    if kernel and truth["stack_bytes"]:
        cut = (
            sample["replayed_stop"] in ("outside-capture", "missing-register")
            and replayed == kernel[: len(replayed)]
        )
        tally.add(f"replay never contradicts the kernel, {arch}", 100, replayed == kernel or cut, where)
        tally.add(f"replay equals the kernel's whole chain, {arch}", 60, replayed == kernel, where)
        if variant == "dump-64" and len(kernel) > 6:
            tally.add("replay knows only what the dump holds", 90, replayed != kernel, where)


def score_reference(arch, variant, truth, sample, where, tally):
    frames = source_backed_frames(truth)
    # ppc64's clone makes no frame and has no FDE after its system call. gdb follows the back chain from
    # there, and so skips the caller that objdump shows.
    if not frames or (arch == "ppc64le" and frames[0]["sym"] == "clone"):
        return
    expected, reference = addresses(frame["addr"] for frame in frames), addresses(sample["reference"])
    whole = reference[: len(expected)] == expected
    tally.add(
        f"reference never contradicts gdb, {arch}",
        99,
        whole or reference == expected[: len(reference)],
        where,
    )
    if not arch.startswith(("armhf", "mips")):  # their libc has tables for only part of its code
        tally.add(f"reference whole, through libc, PLT, vDSO and signals, {arch}", 90, whole, where)
    if all(map(in_workload, frames)):
        tally.add(f"reference whole, within the workload, {arch}", 99.5, whole, where)
        if variant.endswith("mixed-dwarf") and not arch.startswith("mips"):
            tally.add(
                "outcome from the replay alone",
                90,
                sample["replayed"] and sample["outcome"] not in (None, "inconclusive"),
                where,
            )
        if truth["kernel_user_chain"] and truth["kernel_vs_source"]:
            thumb_bit = int(arch == "armhf")
            seen = {address & ~thumb_bit for address in addresses(truth["kernel_user_chain"])}
            lost_deep = set(expected[2:]) - seen
            # There a flagged GCC leaf can lose deep frames too.
            for_want_of_flags = lost_deep and arch != "riscv64"
            differs = ("near",) if variant == "all" else ("gaps",) if for_want_of_flags else ("near", "gaps")
            # The label overlooks a stale link register in a stub.
            same = ("exact", "near") if arch == "ppc64le" else ("exact",)
            allowed = {"exact": same, "differs": differs, "short": ("broken",)}[truth["kernel_vs_source"]]
            tally.add(
                f"outcome, {arch}",
                97,
                sample["outcome"] in allowed,
                f"{where}: {sample['outcome']}, not {allowed}",
            )
