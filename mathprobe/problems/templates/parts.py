"""What a template is made of: drawn numbers, two switches, and mathematics written as plain text."""

import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import sympy as sp
from scipy import integrate
from sympy.printing.str import StrPrinter

T = TypeVar("T")
Working = Literal["none", "some", "much"]


class Problem(NamedTuple):
    """A problem in both languages, and its answer found in two ways."""

    en: str
    zh: str
    exact: sp.Expr
    numeric: float  # Computed from the drawn numbers without sympy, to check `exact`.


class Switch(NamedTuple):
    """The slip that gives the sibling's answer, when the problem asked has the switch off and on."""

    when_off: str
    when_on: str


SIGN = Switch("sign error", "sign error")
RECIPROCAL = Switch("reciprocal", "reciprocal")
OFF_BY_ONE = Switch("off by one", "off by one")
COMPLEMENT = Switch("complement", "complement")
EXTREME = Switch("wrong extreme", "wrong extreme")
ORDER = Switch("order reversed", "order reversed")
TRANSPOSE = Switch("row and column swapped", "row and column swapped")
ROLES = Switch("roles swapped", "roles swapped")
QUANTITY = Switch("related quantity", "related quantity")
POWER = Switch("wrong power", "wrong power")
FACTOR = Switch("missed factor", "extra factor")
CHAIN = Switch("missed inner derivative", "extra factor")
TERM = Switch("missed term", "extra term")
PARTS = Switch("missed term of integration by parts", "extra term")
LIMITS = Switch("wrong limits", "wrong limits")
CONDITION = Switch("unconditional probability", "extra conditioning")
DEPENDENCE = Switch("independence assumed", "dependence assumed")
BASE_RATE = Switch("wrong base rate", "wrong base rate")
RATE = Switch("rate and mean confused", "rate and mean confused")
BASE = Switch("base of the solid included", "base of the solid left out")
OVERLAP = Switch("overlap ignored", "overlap assumed")
COVARIANCE = Switch("missed covariance", "extra covariance")
POLE = Switch("wrong pole doubled", "wrong pole doubled")
SINE = Switch("sine and cosine swapped", "sine and cosine swapped")
KERNEL = Switch("variables of the kernel swapped", "variables of the kernel swapped")
EVENT = Switch("wrong condition", "wrong condition")
LOST = Switch("lost arrivals counted", "lost arrivals left out")
NORMALISED = Switch("joint taken for conditional", "conditional taken for joint")


class UnusableDraw(Exception):
    """The numbers drawn make no proper problem, so the generator drops all four siblings."""


class Draw:
    """Seeded numbers. `stretch` widens the ranges, for when the small numbers have been used up."""

    def __init__(self, seed: int, stretch: int = 0) -> None:
        self._random, self._stretch = random.Random(seed), stretch

    def number(self, low: int, high: int) -> int:
        """A whole number from `low` to `high`."""
        return self._random.randint(low, high + self._stretch)

    def signed(self, high: int) -> int:
        """A whole number from `-high` to `high`, other than 0."""
        return self.pick([-1, 1]) * self.number(1, high)

    def pick(self, values: Sequence[T]) -> T:
        """One of `values`, whatever the stretch."""
        return self._random.choice(values)

    def matrix(self, rows: int, columns: int, high: int) -> list[list[int]]:
        """Rows of numbers, each drawn by `signed`."""
        return [[self.signed(high) for _ in range(columns)] for _ in range(rows)]


Maker = Callable[[Draw, bool, bool], Problem]


class Template(NamedTuple):
    """A kind of problem. `make(draw, first, second)` is the sibling with those two switches."""

    name: str
    working: Working
    switches: tuple[Switch, Switch]
    make: Maker


def template(working: Working, first: Switch, second: Switch) -> Callable[[Maker], Template]:
    """Turn a function into a template of the same name.

    Args:
        working: How much working its problems need.
        first: The slips that its first switch stands for.
        second: Those of its second switch.

    Returns:
        The decorator.
    """
    return lambda make: Template(make.__name__, working, (first, second), make)


def flip(value: Any, negative: bool) -> Any:
    """`value`, or its negative."""
    return -value if negative else value


def require(condition: object) -> None:
    """Give up the numbers drawn unless they meet `condition`, such as that a matrix is invertible."""
    if not condition:
        raise UnusableDraw


def definite(polynomial: sp.Expr, variable: sp.Symbol, low: Any, high: Any) -> sp.Expr:
    """The exact integral of a polynomial from `low` to `high`. sympy's `integrate` is far slower."""
    antiderivative = sp.Poly(polynomial, variable).integrate().as_expr()
    return antiderivative.xreplace({variable: sp.S(high)}) - antiderivative.xreplace({variable: sp.S(low)})


@cache
def gauss(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights of Gauss's rule from `low` to `high`, for numerical checks."""
    points, weights = np.polynomial.legendre.leggauss(24)
    return low + (points + 1) * (high - low) / 2, weights * (high - low) / 2


def flow(slope: Callable[..., Any], start: float, end: float, state: Sequence[float]) -> np.ndarray:
    """Where the differential equation `state' = slope(time, state)` ends up, for numerical checks."""
    return integrate.solve_ivp(slope, (start, end), state, "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]


def combination(coefficients: Sequence[int], names: Sequence[str]) -> str:
    """A linear combination with its terms in the order given, such as `y'' - 3·y' + 2·y`."""
    terms = (show(k * sp.Symbol(name)) for k, name in zip(coefficients, names, strict=True) if k)
    return " + ".join(terms).replace("+ -", "- ")


def show(expression: Any) -> str:
    """An expression as one line of plain text, such as `3·e^2 - π/4`."""
    return _Printer().doprint(sp.sympify(expression, strict=True)).replace("**", "^").replace("*", "·")


class _Printer(StrPrinter):
    def _print_Exp1(self, _: sp.Expr) -> str:
        return "e"

    def _print_Pi(self, _: sp.Expr) -> str:
        return "π"

    def _print_log(self, expression: sp.Expr) -> str:
        return f"ln({self._print(expression.args[0])})"

    def _print_exp(self, expression: sp.Expr) -> str:
        power = self._print(expression.args[0])
        return f"e^{power}" if power.isalnum() else f"e^({power})"

    def _print_Pow(self, expression: sp.Expr, rational: bool = False) -> str:
        if expression.exp == sp.S.Half and expression.base.is_Integer:
            return f"√{expression.base}"
        return super()._print_Pow(expression, rational)
