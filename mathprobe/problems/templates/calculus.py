"""Calculus templates of level 1, checked by quadrature, complex-step derivatives and direct evaluation."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import sympy as sp
from scipy import integrate, optimize

from mathprobe.problems.templates import parts
from mathprobe.problems.templates.parts import Draw, Problem, flip, show, template

x, y, n = sp.symbols("x y n")
A, B, C = sp.symbols("A B C", real=True, nonzero=True)
# sympy is slow at these, so templates ask for the same few general results and fill in their numbers.
_limit, _summation, _integrate = cache(sp.limit), cache(sp.summation), cache(sp.integrate)


@template("none", parts.RECIPROCAL, parts.SIGN)
def standard_limit(draw: Draw, inverted: bool, negative: bool) -> Problem:
    a, b = draw.number(2, 9), draw.number(2, 9)
    function, numeric = draw.pick([(sp.sin, math.sin), (sp.tan, math.tan)])
    a, b = (b, a) if inverted else (a, b)
    top, bottom = flip(sp.exp(a * x) - 1, negative), function(b * x)
    limit = f"lim(x→0) ({show(top)})/{show(bottom)}"
    return Problem(
        f"Find {limit}.",
        f"求极限 {limit}。",
        flip(_limit((sp.exp(A * x) - 1) / function(B * x), x, 0).subs({A: a, B: b}), negative),
        flip(math.expm1(a * 1e-12), negative) / numeric(b * 1e-12),
    )


@template("none", parts.RECIPROCAL, parts.SIGN)
def compound_limit(draw: Draw, inverted: bool, negative: bool) -> Problem:
    a, b, c = draw.pick([2, 3, 4, 5]), draw.pick([1, 2, 3, 4]), draw.number(0, 3)
    rate = flip(sp.Rational(1, a) if inverted else sp.Integer(a), negative)
    limit = f"lim(n→∞) ({show(1 + rate / n)})^({show(b * n + c)})"
    return Problem(
        f"Find {limit}.",
        f"求极限 {limit}。",
        _limit((1 + A / n) ** (B * n + C), n, sp.oo).subs({A: rate, B: b, C: c}),
        math.exp((b * 1e15 + c) * math.log1p(float(rate) / 1e15)),
    )


@template("none", parts.OFF_BY_ONE, parts.SIGN)
def geometric_series(draw: Draw, from_one: bool, alternating: bool) -> Problem:
    a, q = draw.number(2, 9), draw.pick([2, 3, 4, 5, 7])
    ratio, start = flip(sp.Rational(draw.pick(range(1, q)), q), alternating), int(from_one)
    term = f"{a}·({ratio})^n"
    return Problem(
        f"Find the sum of {term} for n from {start} to ∞.",
        f"求级数 Σ {term} 的和，其中 n 从 {start} 取到 ∞。",
        a * _summation(ratio**n, (n, start, sp.oo)),
        math.fsum(a * float(ratio) ** k for k in range(start, 400)),
    )


@template("some", parts.CHAIN, parts.SIGN)
def chain_rule(draw: Draw, reduced: bool, minus: bool) -> Problem:
    a, k, power, inner = draw.number(1, 3), draw.pick([2, 3, 4]), draw.pick([3, 4]), draw.pick([-2, -1, 1])
    c, b, m = a if reduced else a * k, inner - k, flip(draw.number(2, 9), minus)
    return _derivative(c * (k * x + b) ** power + m * x, lambda t: c * (k * t + b) ** power + m * t, 1)


@template("some", parts.POWER, parts.SIGN)
def quotient_rule(draw: Draw, scaled: bool, minus: bool) -> Problem:
    a, b = draw.number(1, 4), flip(draw.number(1, 5), minus)
    c, d, at = draw.pick([1, 2]), draw.pick([1, 3]), draw.pick([1, 2])
    if scaled:  # Leaving the denominator unsquared multiplies the answer by it.
        a, b = a * (c * at + d), b * (c * at + d)
    return _derivative((a * x + b) / (c * x + d), lambda t: (a * t + b) / (c * t + d), at)


@template("some", parts.EXTREME, parts.SIGN)
def local_extreme(draw: Draw, maximum: bool, minus: bool) -> Problem:
    a, r, b = draw.pick([1, 2]), draw.pick([1, 2, 3]), flip(draw.number(1, 15), minus)
    f = a * x**3 - 3 * a * r**2 * x + b
    [point] = [p for p in sp.roots(f.diff(x)) if bool(f.diff(x, 2).subs(x, p) < 0) == maximum]
    search = optimize.minimize_scalar(
        lambda t: flip(a * t**3 - 3 * a * r**2 * t + b, maximum), bounds=(-9, 0) if maximum else (0, 9)
    )
    return Problem(
        f"Find the value of f(x) = {show(f)} at its local {'maximum' if maximum else 'minimum'}.",
        f"求函数 f(x) = {show(f)} 的{'极大值' if maximum else '极小值'}。",
        f.subs(x, point),
        flip(search.fun, maximum),
    )


@template("much", parts.PARTS, parts.LIMITS)
def by_parts(draw: Draw, shifted: bool, improper: bool) -> Problem:
    a, b, top = draw.number(1, 5), draw.signed(5), draw.pick([1, 2])
    if shifted:  # The boundary term (ax + b)·eˣ alone is the integral of (ax + b + a)·eˣ.
        b += a
    bottom = -sp.oo if improper else 0
    return _integral((a * x + b) * sp.exp(x), lambda t: (a * t + b) * math.exp(t), bottom, top)


@template("much", parts.FACTOR, parts.SIGN)
def substitution(draw: Draw, doubled: bool, minus: bool) -> Problem:
    a, b, h = draw.number(1, 7), flip(draw.number(1, 7), minus), draw.pick([1, 2, 3])
    if doubled:  # With u = x² + h², forgetting the half in x dx = du/2.
        a *= 2
    return _integral((a * x + b) / (x**2 + h**2), lambda t: (a * t + b) / (t**2 + h**2), 0, h)


@template("much", parts.LIMITS, parts.SIGN)
def double_integral(draw: Draw, swapped: bool, minus: bool) -> Problem:
    a, b = draw.number(1, 6), flip(draw.number(1, 6), minus)
    sides = draw.pick([(1, 2), (1, 3), (2, 3)])
    width, height = sides[::-1] if swapped else sides
    f, region = a * x**2 * y + b * y, f"0 ≤ x ≤ {width}, 0 ≤ y ≤ {height}"
    return Problem(
        f"Find the double integral of {show(f)} over the rectangle {region}.",
        f"求 {show(f)} 在矩形区域 {region} 上的二重积分。",
        # The antiderivative in both variables vanishes on the axes.
        sp.Poly(f, x, y).integrate(x, y)(width, height),
        integrate.dblquad(lambda v, u: a * u**2 * v + b * v, 0, width, 0, height)[0],
    )


@template("much", parts.FACTOR, parts.SIGN)
def taylor_coefficient(draw: Draw, derivative: bool, minus: bool) -> Problem:
    a, b = draw.number(1, 6), flip(draw.number(1, 6), minus)
    k, order = draw.pick([-2, 2, 3]), draw.pick([3, 4])
    f = (a * x + b) * sp.exp(k * x)
    exact = f.diff(x, order).subs(x, 0)
    # Cauchy's formula: the Fourier coefficients on the unit circle are the Taylor coefficients.
    circle = np.exp(2j * np.pi * np.arange(64) / 64)
    coefficient = np.fft.fft((a * circle + b) * np.exp(k * circle))[order].real / 64
    if derivative:
        return Problem(
            f"Find the derivative of order {order} of f(x) = {show(f)} at x = 0.",
            f"求函数 f(x) = {show(f)} 在 x = 0 处的 {order} 阶导数。",
            exact,
            coefficient * math.factorial(order),
        )
    return Problem(
        f"Find the coefficient of x^{order} in the Maclaurin series of f(x) = {show(f)}.",
        f"求函数 f(x) = {show(f)} 的麦克劳林级数中 x^{order} 的系数。",
        exact / sp.factorial(order),
        coefficient,
    )


def _derivative(f: sp.Expr, numeric: Callable[[complex], complex], at: int) -> Problem:
    return Problem(
        f"Let f(x) = {show(f)}. Find f'({at}).",
        f"设 f(x) = {show(f)}，求 f'({at})。",
        f.diff(x).subs(x, at),
        numeric(at + 1e-20j).imag / 1e-20,
    )


def _integral(f: sp.Expr, numeric: Callable[[float], float], bottom: sp.Expr, top: int) -> Problem:
    terms = (term.as_coeff_Mul() for term in sp.Add.make_args(sp.expand(f)))
    start = "-∞" if bottom == -sp.oo else bottom
    return Problem(
        f"Find the integral of {show(f)} with respect to x from {start} to {top}.",
        f"求 {show(f)} 关于 x 从 {start} 到 {top} 的积分。",
        sum(c * sp.expand_log(_integrate(term, (x, bottom, top)), factor=True) for c, term in terms),
        integrate.quad(numeric, float(bottom), top)[0],
    )


TEMPLATES = (
    standard_limit,
    chain_rule,
    by_parts,
    compound_limit,
    quotient_rule,
    substitution,
    geometric_series,
    local_extreme,
    double_integral,
    taylor_coefficient,
)
