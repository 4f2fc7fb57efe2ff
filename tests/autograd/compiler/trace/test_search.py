"""What a function reads is watched, trusted or unseen. It is never stale, and ordinary code compiles."""

import argparse
import configparser
import contextlib
import copy
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import glob
import gzip
import importlib.util
import itertools
import logging
import math
import operator
import pathlib
import random
import sys
import types
import typing

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, io, linalg, sparse, special, stats

import nn
from autograd import TraceError, Value, jit, vmap
from autograd.compiler import Snapshot

# Each source gives a function that reads a whole number, and one that changes the number.


def cached(cache):
    def source(_):
        config = cache(lambda: {"k": 0})
        return (lambda: config()["k"]), lambda k: config().update(k=k)

    return source


def a_cache_that_is_cleared(_):
    setting = [0]
    read = functools.lru_cache(4)(lambda: setting[0])
    return read, lambda k: (setting.__setitem__(0, k), read(), read.cache_clear())


def own_module(name):
    def source(path):
        path.write_text("SPEED = 0\nclass Medium:\n    k = 0\ndef speed(): return SPEED + Medium.k")
        spec = importlib.util.spec_from_file_location(name, path.replace(path.with_suffix(".py")))
        spec.loader.exec_module(wave := importlib.util.module_from_spec(spec))

        def write(k):
            setattr(*[(wave, "SPEED"), (wave.Medium, "k")][k % 2], 0)
            setattr(*[(wave, "SPEED"), (wave.Medium, "k")][1 - k % 2], k)

        return (lambda: wave.speed()), write

    return source


def in_a_file(read, write):
    def source(path):
        def store(k):
            with path.open("wb") as file:
                write(file, k)

        return functools.partial(read, str(path)), store

    return source


def parsed(path):
    (parser := configparser.ConfigParser()).read(path)
    return parser.getint("a", "k")


def in_a_listing(path):
    pattern = f"{path}*"
    return (lambda: len(glob.glob(pattern))), lambda k: path.with_name(f"{path.name}{k}").touch()


def in_a_query(_):
    frame, space = pd.DataFrame({"k": range(10)}), {"__name__": "notebook"}
    space["frame"] = frame
    exec("def read(): return len(frame.query('k < @cut'))", space)
    return space["read"], lambda k: space.update(cut=k)


def in_attrs(_):
    frame = pd.DataFrame({"a": [1.0]})
    return (lambda: frame.attrs["k"]), lambda k: frame.attrs.update(k=k)


def in_the_name_of_an_index(_):
    series = pd.Series([1.0], ["a"])
    return (lambda: series.index.name), functools.partial(setattr, series.index, "name")


def attribute(make, read):
    def source(_):
        holder = make()
        return functools.partial(read, holder), functools.partial(setattr, holder, "k")

    return source


class Settings:
    def get(self):
        return self.k


Made = dataclasses.make_dataclass("Made", ["k"])
GET, TEMPLATE = operator.methodcaller("get"), "{0.k}"


def in_a_member_found_by_value(_):
    Mode = enum.IntEnum("Mode", "up")
    return (lambda: Mode(1).k), functools.partial(setattr, Mode.up, "k")


def in_a_metaclass(_):
    meta = type("Meta", (type,), {})
    kind = meta("Kind", (), {})
    return (lambda: kind.k), functools.partial(setattr, meta, "k")


def in_a_loggers_level(_):
    logger = logging.Logger("own")
    return (lambda: logger.getEffectiveLevel()), logger.setLevel


def in_the_decimal_context(_):
    def write(k):
        decimal.getcontext().prec = k

    return (lambda: len(str(decimal.Decimal(1) / 3)) - 2), write


def behind_a_view(_):
    view = (whole := np.zeros(3))[1:]
    return (lambda: view.base[0]), functools.partial(whole.__setitem__, 0)


WATCHED = {
    "cache": cached(functools.cache),
    "lru_cache": cached(functools.lru_cache(2)),
    "cache_clear": a_cache_that_is_cleared,
    "wave.py": own_module("wave"),
    "scipy.py": own_module("scipy"),
    "attrs": in_attrs,
    "index name": in_the_name_of_an_index,
    "methodcaller": attribute(Settings, lambda c: GET(c)),
    "format": attribute(Settings, lambda c: int("{0.k}".format(c))),  # noqa: UP030, UP032
    "template": attribute(Settings, lambda c: int(TEMPLATE.format(c))),
    "member": attribute(lambda: enum.Enum("Mode", "up").up, lambda c: c.k),
    "member by value": in_a_member_found_by_value,
    "metaclass": in_a_metaclass,
    "ContextDecorator": attribute(type("Timer", (contextlib.ContextDecorator,), {}), lambda c: c.k),
    "__array__": attribute(type("A", (), {"__array__": lambda c, *_, **__: np.array(c.k)}), np.asarray),
    "np.sum's method": attribute(type("S", (), {"sum": lambda c, **_: c.k}), np.sum),
    "==": attribute(lambda: Made(0), lambda c: [Made(k) for k in range(9)].index(c)),
    "base": behind_a_view,
}
UNSEEN = {
    "loadmat": in_a_file(lambda p: io.loadmat(p)["k"].item(), lambda f, k: io.savemat(f, {"k": k})),
    "gzip": in_a_file(lambda p: gzip.open(p).read()[0], lambda f, k: f.write(gzip.compress(bytes([k])))),  # noqa: SIM115
    "memmap": in_a_file(lambda p: int(np.memmap(p, mode="r")[0]), lambda f, k: f.write(bytes([k]))),
    "load_npz": in_a_file(
        lambda p: sparse.load_npz(p).sum(), lambda f, k: sparse.save_npz(f, sparse.csr_array([[k]]))
    ),
    "ConfigParser": in_a_file(parsed, lambda f, k: f.write(b"[a]\nk = %d" % k)),
    "Path": in_a_file(lambda p: pathlib.Path(p).stat().st_size, lambda f, k: f.write(bytes(k))),
    "glob": in_a_listing,
    "query": in_a_query,
    "logger": in_a_loggers_level,
    "decimal": in_the_decimal_context,
}


class Scaled(nn.Module):
    def __init__(self, read):
        self.w, self.read = Value(1.0), read

    def forward(self, x):
        return self.w * x[0] * self.read()


@pytest.mark.filterwarnings("ignore:running eagerly.*may change unseen", "ignore::ResourceWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # gzip's file is left open
@pytest.mark.parametrize("name", WATCHED | UNSEEN)
def test_a_change_gives_the_new_answer_under_jit_vmap_and_fit(name, tmp_path):
    read, write = (WATCHED | UNSEEN)[name](tmp_path / "k")
    one, rows, ones = jit(lambda x: x * read()), vmap(lambda x: x * read()), np.ones(30)
    with decimal.localcontext():
        for k in 1, 2:
            write(k)
            assert [one(1.0), one(1.0), rows(ones)[-1], rows(ones)[-1]] == 4 * [k]
        model = Scaled(read)
        options = {"optimizer": nn.SGD([model.w], 0.0), "callback": lambda epoch, _: write(2 + epoch)}
        assert nn.fit(model, ones, 0 * ones, epochs=3, **options).loss == [4, 9, 16]
    assert (Snapshot([read]).found.unseen is None) == (name in WATCHED)


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (lambda: np.datetime64("now").astype("M8[Y]").astype(int), "numpy.datetime64"),
        (lambda: datetime.date.today().year, "today"),
        (lambda: pd.Timestamp("now").year, "pandas.Timestamp"),
        (lambda: sys.getrecursionlimit(), "sys.getrecursionlimit"),
    ],
)
def test_the_warning_names_what_is_unseen_and_the_way_out(read, name):
    f = jit(lambda x: x * read())
    assert f(1.0) == read()
    with pytest.warns(RuntimeWarning, match=f"test_search.py.*`{name}`.*Compute it outside") as caught:
        assert [f(2.0) for _ in range(40)] == 40 * [2 * read()]
    assert len(caught) == 1


def test_a_relative_import_inside_a_function_is_followed(monkeypatch):
    package, settings = types.ModuleType("own"), types.ModuleType("own.settings")
    monkeypatch.setitem(sys.modules, "own", package)
    monkeypatch.setitem(sys.modules, "own.settings", settings)
    package.__package__ = "own"
    exec("def f(x):\n from .settings import K\n return K * x", vars(package))
    f = jit(package.f)
    for settings.K in 2, 3:
        assert f(1.0) == settings.K


class Kind(enum.Enum):
    CALL = 1
    PUT = -1


@dataclasses.dataclass(frozen=True)
class Option:
    strike: float
    kind: Kind = Kind.CALL
    expiry: datetime.date = datetime.date(2030, 1, 1)
    out: pathlib.Path = pathlib.Path("results")
    log: logging.Logger = dataclasses.field(default_factory=logging.getLogger)

    @property
    def years(self):
        return (self.expiry - datetime.date(2029, 1, 1)) / datetime.timedelta(365)

    def save(self):
        self.out.write_text(repr(self))


@dataclasses.dataclass(slots=True)
class Spring:
    k: float
    rest: list = dataclasses.field(default_factory=list)


class Point(typing.NamedTuple):
    x: float
    y: float = 1.0


@contextlib.contextmanager
def quietly():
    with np.errstate(all="ignore"):
        yield


@functools.singledispatch
def doubled(x):
    return 2 * x


@functools.cache
def nodes(n):
    return np.polynomial.legendre.leggauss(n)


OPTION, LOG, PRIOR, ACTIVATION = Option(2.0), logging.getLogger(__name__), stats.norm(1, 2), "tanh"
FRAME = pd.DataFrame({"a": [1.0, np.nan, 3], "g": ["u", "v", "u"], "t": pd.date_range("2020", periods=3)})
ARGS = argparse.Namespace(rate=0.5, out=pathlib.Path("results"), file=sys.stdin, load=np.load)
SPLINE, MATRIX = interpolate.CubicSpline([0, 1, 2], [0, 1, 4]), sparse.csr_array(np.eye(2))

ORDINARY = [
    lambda x: OPTION.kind.value * (x - OPTION.strike) * OPTION.years,
    lambda x: x * dataclasses.replace(Spring(3.0), k=4.0).k + sum(Spring(x).rest),
    lambda x: x * sum(kind.value for kind in Kind if kind is not Kind["PUT"]),
    lambda x: sum(Point(x)._replace(y=x * x)) + copy.deepcopy(Point(2.0)).x,
    lambda x: x * FRAME["a"].sum() + FRAME.groupby("g").a.mean().iloc[0] + FRAME.loc[2, "a"],
    lambda x: x * pd.isna(FRAME.a).sum() + pd.Series([1.0, 2.0]).std(),
    lambda x: special.expit(x) + special.gammaln(x) + special.comb(5, 2) + special.logsumexp([1.0, 2.0]),
    lambda x: x * PRIOR.pdf(0.0) * stats.norm.ppf(0.9) + SPLINE(1.5) + linalg.expm(np.eye(2))[0, 0],
    lambda x: x * (MATRIX @ np.ones(2)).sum() + sparse.diags([1.0, 2.0]).sum(),
    lambda x: np.sum(x * np.r_[1.0, np.linspace(0, 1, 3)] / np.linalg.norm(np.eye(2))) + np.finfo(float).eps,
    lambda x: getattr(np, ACTIVATION)(x) + sys.float_info.epsilon,
    lambda x: x * nodes(3)[1].sum() + doubled(x),
    lambda x: (
        functools.reduce(operator.add, itertools.repeat(x, 3)) * math.pi * float(fractions.Fraction(1, 2))
    ),
    lambda x: x * ARGS.rate + len("{:.1f}".format(ARGS.rate)) + getattr(ARGS, "absent", 0.0),  # noqa: UP032
    lambda x: LOG.debug("traced") or print(end="", file=sys.stderr) or x,
    lambda x: x * np.random.default_rng(0).normal() + random.Random(1).random(),
    quietly()(lambda x: np.log(x)),
]


@pytest.mark.parametrize("f", ORDINARY)
def test_ordinary_numerical_code_compiles_once_with_no_warning(f):
    calls = []
    compiled = jit(lambda x: calls.append(1) or f(x))
    got = [compiled(1.5)]
    calls.clear()
    got += compiled(2.5), compiled(3.5)
    assert (got, calls) == (pytest.approx([f(1.5), f(2.5), f(3.5)]), [])


def test_the_data_of_another_packages_object_is_watched():
    scaler = pytest.importorskip("sklearn.preprocessing").StandardScaler().fit([[0.0], [4.0]])
    f = jit(lambda x: (x - scaler.mean_[0]) / scaler.scale_[0])
    assert f(4.0) == f(4.0) == 1
    scaler.fit([[0.0], [2.0]])
    assert f(4.0) == 3


def test_a_package_that_keeps_threads_of_its_own_is_only_unseen():
    tqdm = pytest.importorskip("tqdm").tqdm
    assert jit(lambda x: sum(x * k for k in tqdm(range(4), disable=True)))(1.0) == 6


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_with_no_seed_is_refused_even_if_two_runs_agree(make):
    seed = None
    with pytest.raises(TraceError, match=r"make\(seed\).*random numbers"):
        vmap(lambda x: x * (make(seed).random() < 0.99999))([1.0, 2.0])
    assert sys.getprofile() is None
