"""A class made with `@frozen` behaves as the standard library's frozen dataclass does."""

import copy
import dataclasses
import inspect
import pickle
from functools import partial

import pytest

from unwind_audit.frozen import frozen

STANDARD = partial(dataclasses.dataclass, frozen=True, slots=True)


def login(decorate):
    @decorate(kw_only=True)
    class Login:
        user: str
        password: str = dataclasses.field(default="", repr=False)
        file: str = dataclasses.field(default="", compare=False)
        groups: tuple[str, ...] = dataclasses.field(default_factory=tuple)

        def __post_init__(self):
            object.__setattr__(self, "user", self.user.lower())

    return Login


@pytest.mark.parametrize(
    "question",
    [
        lambda cls: repr(cls(user="Root", password="secret")),
        lambda cls: (cls(user="a", file="x") == cls(user="a"), cls(user="a") == cls(user="b")),
        lambda cls: hash(cls(user="a", file="x")),
        lambda cls: str(inspect.signature(cls)),
        lambda cls: dataclasses.asdict(dataclasses.replace(cls(user="a"), groups=("wheel",))),
        lambda cls: repr(copy.deepcopy(cls(user="a", groups=("wheel",)))),
        lambda cls: hasattr(cls(user="a"), "__dict__"),
        lambda cls: [(each.name, each.type, each.default) for each in dataclasses.fields(cls)],
    ],
)
def test_answers_equal_those_of_a_standard_dataclass(question):
    ours = login(frozen)
    assert question(ours) == question(ours) == question(login(STANDARD))


def test_fields_cannot_be_changed():
    value = login(frozen)(user="a")
    with pytest.raises(dataclasses.FrozenInstanceError):
        value.user = "b"
    with pytest.raises(dataclasses.FrozenInstanceError):
        del value.user
    assert value.user == "a"


@frozen
class Point:
    x: int


@frozen
class Pixel(Point):
    colour: str = "red"


def test_a_plain_subclass_can_call_the_methods_first():
    class Named(login(frozen)):
        def __init__(self, name):
            super().__init__(user=name)

    assert Named("Root").user == "root"


def test_a_subclass_has_methods_for_its_own_fields():
    assert repr(Point(1)) == "Point(x=1)"
    assert repr(Pixel(1)) == "Pixel(x=1, colour='red')"
    assert Pixel(1, "red") != Pixel(1, "blue")
    assert pickle.loads(pickle.dumps(Pixel(1, "blue"))) == Pixel(1, "blue")
