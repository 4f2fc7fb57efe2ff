"""A dataclass is an argument, a state or a result wherever a dict is."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pytest

from autograd import TraceError, Value, grad, gradcheck, hessian, jit, scan, sum_over, vmap, while_loop

ways = pytest.mark.parametrize("way", [lambda f: f, jit], ids=["eager", "jit"])
settings = {"gain": 1.0}


@dataclass(frozen=True, slots=True)
class Spring:
    stiffness: float
    stretch: np.ndarray

    def __post_init__(self):
        assert self.stiffness > 0

    def energy(self):
        return -settings["gain"] * self.stiffness * (self.stretch**2).sum()


@dataclass
class Point:
    x: float
    y: float

    @cached_property
    def area(self):
        return self.x * self.y


SPRING = Spring(2.0, np.array([1.0, 3.0]))


@ways
def test_a_gradient_is_of_the_same_class_though_its_constructor_would_refuse_it(way):
    found = way(grad(Spring.energy))(SPRING)
    assert (type(found), found.stiffness, found.stretch.tolist()) == (Spring, -10, [-4, -12])
    assert way(hessian(lambda p: p.x * p.y**2))(Point(2.0, 3.0)) == Point(Point(0, 6), Point(6, 4))


@ways
def test_loops_carry_and_stack_them(way):
    def run(p, rows):
        last, stack = scan(lambda s, row: (replace(s, x=s.x + row.x * row.y), s), p, rows)
        doubled = while_loop(lambda s: s.x < 5, lambda s: Point(2 * s.x, s.y), p)
        return last, stack, doubled, sum_over(lambda row: Point(row.y, row.x), rows)

    last, stack, doubled, swapped = way(run)(Point(1.0, 7.0), Point(np.array([1.0, 2]), np.array([3.0, 4])))
    assert (last, stack.x.tolist(), doubled, swapped) == (Point(12, 7), [1, 4], Point(8, 7), Point(7, 3))


def test_vmap_maps_over_fields():
    rows = Point(np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    assert vmap(lambda p: Point(p.area, p.x))(rows).x.tolist() == [3, 8]
    assert vmap(lambda p: p.area, (Point(0, None),))(Point(rows.x, 5.0)).tolist() == [5, 10]


def test_gradcheck_names_fields():
    assert gradcheck(Spring.energy, SPRING).entries[0].name == "args[0].stiffness"
    assert gradcheck(lambda p: p.area, Point(2, 3), gradient=lambda p: Point(p.y, p.x)).checked == 2
    point = Point(Value(2), Value(3))
    assert gradcheck(lambda: point.x * point.y, params=point).checked == 2


def test_what_a_method_reads_is_watched(monkeypatch):
    energy = jit(lambda spring: spring.energy())
    assert energy(SPRING) == -20
    monkeypatch.setitem(settings, "gain", 2.0)
    assert energy(SPRING) == -40


def test_a_cached_property_is_computed_afresh():
    point = Point(2.0, 3.0)
    assert (point.area, grad(lambda p: p.area)(point)) == (6, Point(3, 2))


def test_a_field_computed_from_others_is_no_variable():
    @dataclass
    class Circle:
        radius: float
        square: float = field(init=False)

        def __post_init__(self):
            self.square = self.radius**2

    assert jit(lambda c: c.square)(Circle(3.0)) == 9
    with pytest.raises(TypeError, match=r"'square'.*property"):
        grad(lambda c: c.square)(Circle(3.0))


def test_compiled_code_may_not_change_one_in_place():
    def move(p):
        p.x += 1
        return p.x

    with pytest.raises(TraceError, match="in place"):
        jit(move)(Point(1.0, 2.0))
