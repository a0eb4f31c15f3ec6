"""Blame and forecasts, against the recording that was made after the rebuild."""

from product import result

ARCHES = ("x86_64", "aarch64", "s390x", "riscv64")
CULPRIT = "libmid.so"  # The one library that the `mixed` variant builds without the flags.
REBUILDS = {"mixed": [CULPRIT], "none": ["app", CULPRIT, "libleaf.so"]}


def sound_percent(recording):
    return 100 * (recording["outcomes"]["exact"] + recording["outcomes"]["near"]) / recording["samples"]


def replayed(data, arch, variant, *options):
    return result("replay", data / "recordings" / arch / variant / "corpus.uac", *options)[1]["recordings"][0]


def effect(data, tally):
    """Sound stacks rise with the flags, and the right library is blamed."""
    for arch in ARCHES:
        none, mixed, every = (replayed(data, arch, variant) for variant in ("none", "mixed", "all"))
        shares = [round(sound_percent(each), 1) for each in (none, mixed, every)]
        where = f"{arch}: none, mixed, all = {shares}"
        tally.add("sound stacks rise with the flags", 100, shares[0] <= shares[1] <= shares[2] - 10, where)
        tally.add("reaching main is not taken for sound", 100, shares[1] <= 45, where)
        tally.add("the unflagged library is blamed first", 100, mixed["blame"][0]["name"] == CULPRIT, arch)
        folder = data / "recordings" / arch
        [plain] = result("replay", folder / "mixed-fp/perf.data", "--sysroot", folder / "sysroot")[1][
            "recordings"
        ]
        tally.add("blame from a plain `perf record -g`", 100, plain["blame"][0]["name"] == CULPRIT, arch)


def forecast(data, tally):
    """Predicts a rebuild from `mixed` and from `none`, then compares with `all`."""
    for arch in ARCHES:
        measured = sound_percent(replayed(data, arch, "all"))
        for variant, names in REBUILDS.items():
            before = replayed(data, arch, variant, *(f"--assume-rebuilt={name}" for name in names))
            low, high = (
                100 * before["plan"][0][key] / before["samples"] for key in ("sound_low", "sound_high")
            )
            where = f"{arch} from {variant}: estimated {low:.0f} to {high:.0f}%, measured {measured:.0f}%"
            print(where)
            holds = high - low <= 20 and low - 10 <= measured <= high + 10
            tally.add("estimate within 10 points of the real rebuild", 75, holds, where)
