"""What a build's verdicts make of call paths."""

import pytest

from support.call_paths import call_paths
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.projection.forecast import Forecast, joint_order
from unwind_audit.unwind.projection.frame_effects import Doubt, MatchedBinary
from unwind_audit.unwind.projection.functions import FunctionGroup, FunctionKind
from unwind_audit.unwind.projection.paths import ported
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Origin, Verdict

KEEPS, SKIPS, BREAKS, LEAF = map(FunctionKind, (Verdict.KEEPS, Verdict.SKIPS, Verdict.BREAKS, Verdict.LEAF))
TAKES = FunctionKind(Verdict.LEAF, takes_register=True)
ASSEMBLY = FunctionKind(Verdict.BREAKS, Origin.ASSEMBLY)
ON, OFF = (Chain.ON, {KEEPS: 500}), (Chain.OFF, {BREAKS: 500, TAKES: 50})


def forecast(paths, **builds):
    """Each module is a chain and its functions: names, or a count of those without one."""

    def build(module, chain, kinds):
        groups = [
            FunctionGroup(kind, some) if isinstance(some, int) else FunctionGroup(kind, len(some), some)
            for kind, some in kinds.items()
        ]
        return MatchedBinary(
            module.path, chain, groups, module, frozenset(frame.name for frame in paths.frames)
        )

    return Forecast(paths, [[build(m, *builds[m.path])] if m.path in builds else [] for m in paths.modules])


def test_a_path_is_sound_only_when_all_its_modules_are_rebuilt():
    found = forecast(call_paths({"app:main a:f b:g": 70, "app:main a:f": 30}), app=OFF, a=OFF, b=OFF)
    assert [found.sound(rebuilt) for rebuilt in ("", "b", "a", "ab")] == [
        (0, 0),
        (0, 0),
        (30, 30),
        (100, 100),
    ]
    assert found.blamed == {frozenset("ab"): 70, frozenset("a"): 30}  # Nothing depends on the record of main.


def test_an_absent_module_widens_the_range_and_is_not_blamed():
    found = forecast(call_paths({"app:main a:f": 60, "app:main b:g": 40}, chain=Chain.ON), app=ON, a=ON)
    assert found.sound() == (60, 100)
    assert (found.blamed, found.uncertain) == ({}, {Doubt.ABSENT: 40})


def test_a_stack_deeper_than_the_dump_can_prove_a_fault_but_not_soundness():
    paths = call_paths({"...a:f a:g": 10})
    assert (forecast(paths, a=ON).sound(), forecast(paths, a=OFF).sound()) == ((0, 10), (0, 0))


def test_names_tell_the_unflagged_part_of_a_binary_from_the_rest():
    paths = call_paths({"app:main a:good": 50, "app:main a:bad": 30, "app:main a:": 20})
    found = forecast(paths, app=ON, a=(Chain.PARTIAL, {KEEPS: ("good", "x"), BREAKS: ("bad", "y")}))
    assert (found.sound(), found.sound("a")) == ((50, 70), (100, 100))


def test_a_leaf_is_sound_without_the_flag_unless_it_takes_the_register():
    paths = call_paths({"app:main app:run a:idle:leaf": 7, "app:main app:run a:busy:leaf": 3}, chain=Chain.ON)
    named = (Chain.OFF, {BREAKS: 9, LEAF: ("idle",), TAKES: ("busy",)})
    assert forecast(paths, app=ON, a=named).sound() == (7, 7)
    assert forecast(paths, app=ON, a=OFF).sound() == (0, 10)


def test_no_rebuild_repairs_assembly():
    found = forecast(call_paths({"app:main a:f": 10}), app=ON, a=(Chain.ON, {KEEPS: 500, ASSEMBLY: ("f",)}))
    assert found.sound("a") == (0, 0)
    assert (found.blamed, found.unsound) == ({}, {Obstacle.ASSEMBLY: 10})


def test_a_name_that_assembly_shares_with_sound_code_is_a_doubt_and_no_obstacle():
    kinds = {ASSEMBLY: ("f",), KEEPS: ("f", "g")}
    found = forecast(call_paths({"app:main a:f": 10}), app=ON, a=(Chain.ON, kinds))
    assert (found.sound(), found.unsound, found.uncertain) == ((0, 10), {}, {Obstacle.ASSEMBLY: 10})


def test_what_may_be_assembly_widens_the_estimate_of_a_rebuild():
    assert forecast(call_paths({"app:main a::suspect": 10}), app=ON, a=OFF).sound("a") == (0, 10)


def test_assembly_that_a_later_build_repaired_is_sound():
    assert forecast(call_paths({"app:main a::assembly": 10}), app=ON, a=ON).sound() == (10, 10)


def test_a_nameless_function_may_be_one_that_escapes_the_flag():
    paths = call_paths({"app:main a:": 10}, chain=Chain.ON)
    assert forecast(paths, app=ON, a=(Chain.ON, {KEEPS: 30, BREAKS: 1})).sound() == (0, 10)
    assert forecast(paths, app=ON, a=(Chain.ON, {KEEPS: 3000, BREAKS: 1})).sound() == (10, 10)


@pytest.mark.parametrize(("recorded", "expected"), [(Chain.PARTIAL, (9, 10)), (Chain.ON, (0, 10))])
def test_a_few_faults_cast_doubt_on_every_frame_only_if_they_are_new(recorded, expected):
    paths = call_paths({"app:main a:": 9, "app:main a::lacks": 1}, chain=recorded)
    assert forecast(paths, app=ON, a=(Chain.PARTIAL, {KEEPS: 2194, SKIPS: 22})).sound() == expected


def test_no_rebuild_is_advised_for_what_may_all_be_assembly():
    maybe = FunctionKind(Verdict.BREAKS, Origin.UNDETERMINED)
    found = forecast(call_paths({"app:main a:": 10}), app=ON, a=(Chain.PARTIAL, {KEEPS: 90, maybe: 10}))
    assert (found.sound("a"), joint_order([found])) == ((0, 10), [])


def test_no_rebuild_is_advised_for_a_stray_sample():
    found = forecast(call_paths({"app:main app:run": 1999, "app:main a:f": 1}), app=ON, a=OFF)
    assert (found.sound(), joint_order([found])) == ((1999, 1999), [])


def test_a_call_that_a_faulty_function_made_soundly_stays_sound_only_with_the_flag():
    paths = call_paths({"app:main a:f:spared": 10}, chain=Chain.ON)
    assert forecast(paths, app=ON, a=(Chain.ON, {KEEPS: 500, SKIPS: ("f",)})).sound() == (10, 10)
    assert forecast(paths, app=ON, a=OFF).sound() == (0, 0)


def test_code_that_could_not_be_judged_is_never_sure_to_be_sound():
    assert forecast(call_paths({"app:main a:f": 10}), app=ON, a=(Chain.UNKNOWN, {})).sound() == (0, 10)


def test_expected_chain_loses_a_caller_or_all_the_rest():
    paths = call_paths({"app:main app:run a:f app:visit": 1})
    (path,) = paths.weights
    assert forecast(paths, app=ON, a=(Chain.OFF, {SKIPS: ("f",)})).kernel_chain(path) == [0, 1, 3]
    assert forecast(paths, app=ON, a=OFF).kernel_chain(path) == [0, 1]


def test_another_architecture_has_its_own_leaves():
    paths = call_paths({"app:main app:run a::leaf": 4, "app:main a:f": 6})
    assert forecast(paths, app=ON, a=OFF).sound() == (4, 4)
    assert forecast(ported(paths, stops_in_leaves=False), app=ON, a=OFF).sound() == (0, 4)
    assert forecast(ported(paths, stops_in_leaves=True), app=ON, a=ON).sound() == (6, 10)


def test_joint_plan_weighs_workloads_and_not_their_samples():
    stacks = [{"app:main a:f": 9000}, {"app:main b:f": 10}, {"app:main b:g": 10}]
    forecasts = [forecast(call_paths(each), app=ON, a=OFF, b=OFF) for each in stacks]
    assert joint_order(forecasts) == [("b",), ("b", "a")]
