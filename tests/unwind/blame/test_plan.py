"""The plan is over sets of packages, because gains do not add."""

from unwind_audit.unwind.blame.figures import Rebuild, Repairs


def repairs(sound=0, doubtful=(), **certain):
    """Each letter of a name is one blocker."""
    return Repairs(
        sound,
        {frozenset(k): n for k, n in certain.items()},
        {frozenset(k): n for k, n in dict(doubtful).items()},
    )


def test_sample_is_repaired_only_when_all_of_its_blockers_are_rebuilt():
    known = repairs(sound=10, a=5, ab=50)
    assert known.estimate("a") == Rebuild(("a",), 15, 15)
    assert known.estimate("b") == Rebuild(("b",), 10, 10)
    assert known.estimate("ab") == Rebuild(("a", "b"), 65, 65)


def test_pair_that_gains_only_together_comes_before_a_small_single_gain():
    assert repairs(ab=80, c=10).plan() == [Rebuild(("a", "b"), 80, 80), Rebuild(("a", "b", "c"), 90, 90)]


def test_doubtful_samples_widen_the_estimate():
    assert repairs(sound=1, a=10, doubtful={"a": 4, "ab": 2}).plan() == [
        Rebuild(("a",), 11, 15),
        Rebuild(("a", "b"), 11, 17),
    ]


def test_ceiling_is_everything_rebuilt():
    assert repairs(sound=3, a=1, bc=2, doubtful={"d": 4}).ceiling() == Rebuild(tuple("abcd"), 6, 10)


def test_nothing_to_repair_makes_no_plan():
    assert repairs(sound=7).plan() == []
