"""Counts what was right."""

from collections import defaultdict


class Tally:
    """Named shares, each with the bar that it must reach and a few examples of misses."""

    def __init__(self):
        self.rows = defaultdict(lambda: {"good": 0, "all": 0, "misses": []})

    def add(self, name, bar, good, where):
        row = self.rows[name, bar]
        row["all"] += 1
        row["good"] += bool(good)
        if not good and len(row["misses"]) < 3:
            row["misses"].append(where)

    def report(self):
        """Prints each figure, and says whether all reach their bars."""
        holds = bool(self.rows)
        for (name, bar), row in sorted(self.rows.items()):
            share = 100 * row["good"] / row["all"]
            mark = "ok   " if share >= bar else "SHORT"
            print(f"{mark} {name}: {row['good']}/{row['all']} = {share:.1f}% (bar {bar}%)")
            if share < bar:
                holds = False
                print(*(f"        e.g. {miss}" for miss in row["misses"]), sep="\n")
        return holds
