"""Level 2: examination problems of the first year, in three or four dependent steps."""

import itertools
import math

import numpy as np
import sympy as sp
from numpy.polynomial import Polynomial
from scipy import integrate, stats

from mathprobe.problems.templates import parts
from mathprobe.problems.templates.parts import Draw, Problem, definite, flip, require, show, template

t, x, y = sp.symbols("t x y")


@template("much", parts.CHAIN, parts.SIGN)
def parametric_curve(draw: Draw, along_t: bool, minus: bool) -> Problem:
    """Differentiate both coordinates, divide, differentiate the quotient, and divide by dx/dt again."""
    a, slope, speed, c = draw.number(2, 7), draw.signed(5), draw.pick([2, 3]), flip(1, minus)
    xt, yt = c * t**2 + (speed - 2 * c) * t, a * t**3 + (slope - 3 * a) * t
    dx, dy = Polynomial([0, speed - 2 * c, c]).deriv(), Polynomial([0, slope - 3 * a, 0, a]).deriv()
    curve, asked = f"x = {show(xt)}, y = {show(yt)}", "(d/dt)(dy/dx)" if along_t else "d²y/dx²"
    return Problem(
        f"A curve is given by {curve}. Find {asked} at t = 1.",
        f"设函数 y = y(x) 由参数方程 {curve} 确定，求 {asked} 在 t = 1 处的值。",
        ((yt.diff(t) / xt.diff(t)).diff(t) / (1 if along_t else xt.diff(t))).subs(t, 1),
        (dy(1 + 1e-20j) / dx(1 + 1e-20j)).imag / 1e-20 / (1 if along_t else dx(1)),
    )


@template("much", parts.FACTOR, parts.SIGN)
def taylor_limit(draw: Draw, squared: bool, hyperbolic: bool) -> Problem:
    """Expand three functions to the third order, collect the numerator, and divide."""
    a, b, c = draw.number(1, 5), draw.number(2, 7), draw.number(1, 4)
    exact_sin, sin = (sp.sinh, np.sinh) if hyperbolic else (sp.sin, np.sin)
    top = f"{show(exact_sin(a * x))} - {show(a * x * sp.cos(b * x))}"
    bottom = sp.sin(c * x) ** 2 if squared else 1 - sp.cos(c * x)
    # The quotient is analytic at 0, so its value there is its mean over a small circle.
    z = np.exp(2j * np.pi * np.arange(32) / 32) / (a + b + c)
    values = (sin(a * z) - a * z * np.cos(b * z)) / z / (np.sin(c * z) ** 2 if squared else 1 - np.cos(c * z))
    limit = f"lim(x→0) ({top})/({show(x * bottom)})"
    return Problem(
        f"Find {limit}.",
        f"求极限 {limit}。",
        sp.Rational(3 * a * b**2 + flip(a**3, not hyperbolic), (6 if squared else 3) * c**2),
        values.mean().real,
    )


@template("much", parts.LIMITS, parts.SIGN)
def parabolic_region(draw: Draw, right_half: bool, minus: bool) -> Problem:
    """Intersect the curves, set up the limits, and integrate twice."""
    a, b, end = flip(draw.number(1, 6), minus), draw.number(1, 8), draw.pick([2, 3])
    f, line, start = a * x + b * y, (end - 1) * x + end, 0 if right_half else -1
    return Problem(
        f"D is the {'part with x ≥ 0 of the ' if right_half else ''}region enclosed by y = x^2 and "
        f"y = {show(line)}. Find the double integral of {show(f)} over D.",
        f"设 D 是由抛物线 y = x^2 与直线 y = {show(line)} 所围成的闭区域"
        f"{'中 x ≥ 0 的部分' if right_half else ''}，计算二重积分 ∬_D ({show(f)}) dxdy。",
        definite(definite(f, y, x**2, line), x, start, end),
        integrate.dblquad(lambda v, u: a * u + b * v, start, end, np.square, lambda u: (end - 1) * u + end)[
            0
        ],
    )


@template("much", parts.TERM, parts.POWER)
def first_order_equation(draw: Draw, shifted: bool, higher: bool) -> Problem:
    """Find the integrating factor, integrate, fit the constant, and evaluate."""
    k, low, scale, start = draw.pick([1, 2]), draw.pick([1, 2]), draw.number(1, 4), draw.number(1, 12)
    a, power = scale * (k + low) * (k + low + 1), low + higher
    particular = a // (k + power)
    start += particular * shifted  # As if the constant were fitted without the particular solution.
    equation = f"x·y' + {show(k * y)} = {show(a * x**power)}"
    return Problem(
        f"The function y(x) satisfies {equation} for x > 0, and y(1) = {start}. Find y(2).",
        f"设 y(x)（x > 0）是微分方程 {equation} 满足初始条件 y(1) = {start} 的特解，求 y(2)。",
        particular * 2**power + sp.Rational(start - particular, 2**k),
        parts.flow(lambda u, v: (a * u**power - k * v) / u, 1, 2, [start])[0],
    )


@template("much", parts.ORDER, parts.SIGN)
def matrix_equation(draw: Draw, on_right: bool, minus: bool) -> Problem:
    """Collect the terms in X, invert their coefficient, and multiply on the proper side."""
    a, b, k = draw.matrix(2, 2, 6), draw.matrix(2, 2, 6), flip(draw.pick([1, 2]), minus)
    (p, q), (r, s) = coefficient = np.array(a) - k * np.eye(2, dtype=int)
    require(p * s != q * r)
    inverse = sp.Matrix([[s, -q], [-r, p]]) / (p * s - q * r)
    linear_map = np.kron(np.eye(2), coefficient.T) if on_right else np.kron(coefficient, np.eye(2))
    equation = f"{'XA' if on_right else 'AX'} = {show(sp.Symbol('B') + k * sp.Symbol('X'))}"
    return Problem(
        f"Let A = {a} and B = {b}, written row by row. The matrix X satisfies {equation}. "
        "Find the entry in row 1, column 2 of X.",
        f"设 A = {a}，B = {b}（均按行给出），矩阵 X 满足 {equation}，求 X 第 1 行第 2 列的元素。",
        (sp.Matrix(b) * inverse if on_right else inverse * sp.Matrix(b))[0, 1],
        np.linalg.solve(linear_map, np.ravel(b))[1],
    )


@template("much", parts.FACTOR, parts.SIGN)
def adjugate_spectrum(draw: Draw, doubled: bool, minus: bool) -> Problem:
    """Recover the other eigenvalues, find the adjugate's, map each, and multiply."""
    values, k = [draw.number(1, 6) for _ in range(3)], flip(draw.pick([1, 2]), minus)
    trace, determinant, scale = sum(values), math.prod(values), flip(1 + doubled, draw.pick([False, True]))
    a = np.diag(values) + np.eye(3, k=1)
    matrix = np.linalg.inv(a) * np.linalg.det(a) + scale * a + k * np.eye(3)
    terms = parts.combination([1, scale, k], ["adj(A)", "A", "I"])
    return Problem(
        f"A 3×3 matrix A has trace {trace}, determinant {determinant} and an eigenvalue {values[0]}. "
        f"Find det({terms}), where adj(A) is the adjugate and I the identity matrix.",
        f"设 3 阶方阵 A 的迹为 {trace}，行列式为 {determinant}，且 {values[0]} 是 A 的一个特征值，"
        f"A* 为 A 的伴随矩阵，I 为单位矩阵，求 det({terms.replace('adj(A)', 'A*')})。",
        sp.Mul(*(sp.Rational(determinant, value) + scale * value + k for value in values)),
        np.linalg.det(matrix),
    )


@template("much", parts.TERM, parts.SIGN)
def plane_distance(draw: Draw, shifted: bool, mirrored: bool) -> Problem:
    """Find two edges, the normal, the plane's equation, and then the distance."""
    (corner, *edges), [point] = np.array(draw.matrix(3, 3, 3)), np.array(draw.matrix(1, 3, 7))
    sides = np.multiply(edges, [1, flip(1, mirrored), 1])  # As if the normal's middle sign were missed.
    point = point + corner * shifted  # As if the plane passed through the origin.
    normal = sp.Matrix(np.cross(*sides))
    require(any(normal))
    a, b, c, p = (tuple(row.tolist()) for row in (corner, *(corner + sides), point))
    return Problem(
        f"Find the distance from the point {p} to the plane through {a}, {b} and {c}.",
        f"求点 {p} 到过三点 {a}，{b}，{c} 的平面的距离。",
        abs(normal.dot(sp.Matrix(point - corner))) / sp.sqrt(normal.dot(normal)),
        math.sqrt(np.linalg.lstsq(sides.T, point - corner)[1][0]),
    )


@template("much", parts.ORDER, parts.TRANSPOSE)
def change_of_basis(draw: Draw, to_standard: bool, transposed: bool) -> Problem:
    """Form the transition matrix, invert it, and multiply twice."""
    rows, matrix = draw.matrix(2, 2, 3), [[draw.number(1, 7) for _ in range(2)] for _ in range(2)]
    u, v = zip(*rows, strict=True) if transposed else map(tuple, rows)
    require(determinant := u[0] * v[1] - u[1] * v[0])
    p, inverse = sp.Matrix([u, v]).T, sp.Matrix([[v[1], -v[0]], [-u[1], u[0]]]) / determinant
    basis = np.linalg.inv([u, v]).T if to_standard else np.transpose([u, v])
    en = ["the standard basis", f"the basis u = {u}, v = {v}"][:: flip(1, to_standard)]
    zh = ["标准基", f"基 u = {u}，v = {v} "][:: flip(1, to_standard)]
    return Problem(
        f"A linear map of R^2 has the matrix {matrix} in {en[0]} (written row by row, and acting on "
        f"columns). Find the entry in row 1, column 1 of its matrix in {en[1]}.",
        f"设 R^2 上的线性变换在{zh[0]}下的矩阵为 {matrix}（按行给出，作用于列向量），"
        f"求它在{zh[1]}下的矩阵第 1 行第 1 列的元素。",
        (p * sp.Matrix(matrix) * inverse if to_standard else inverse * sp.Matrix(matrix) * p)[0, 0],
        np.linalg.solve(basis, matrix @ basis)[0, 0],
    )


@template("much", parts.DEPENDENCE, parts.TERM)
def moved_balls(draw: Draw, replaced: bool, either_colour: bool) -> Problem:
    """Weigh the three possible transfers, find each one's likelihood, and apply Bayes' rule."""
    r, b, r2, b2 = draw.number(2, 6), draw.number(2, 6), draw.number(2, 5), draw.number(1, 5)
    moved, wanted = np.arange(3), [0, 2] if either_colour else [2]
    joint = [math.comb(r, k) * math.comb(b, 2 - k) * (r2 + k) * (r2 + k - 1 + replaced) for k in range(3)]
    size, reds = r2 + b2 + 2, r2 + moved
    seen = stats.binom.pmf(2, 2, reds / size) if replaced else stats.hypergeom.pmf(2, size, reds, 2)
    return Problem(
        f"Box A holds {r} red and {b} blue balls, and box B holds {r2} red and {b2} blue. Two balls are "
        f"moved at random from A to B. Two are then drawn from B {'with' if replaced else 'without'} "
        "replacement, and both are red. Find the probability that the two balls moved were "
        f"{'of the same colour' if either_colour else 'both red'}.",
        f"甲盒中有 {r} 个红球和 {b} 个蓝球，乙盒中有 {r2} 个红球和 {b2} 个蓝球。先从甲盒中任取两球放入乙盒，"
        f"再从乙盒中{'有放回' if replaced else '不放回'}地取两次，每次一球。已知两次都取到红球，"
        f"求从甲盒中取出的两球{'颜色相同' if either_colour else '都是红球'}的概率。",
        sp.Rational(sum(joint[k] for k in wanted), sum(joint)),
        np.average(np.isin(moved, wanted), weights=stats.hypergeom.pmf(moved, r + b, r, 2) * seen),
    )


@template("much", parts.TERM, parts.SIGN)
def density_variance(draw: Draw, about_zero: bool, falling: bool) -> Problem:
    """Normalise the density, find two moments, and combine them."""
    end, scale, slope = draw.pick([2, 3]), draw.number(2, 6), flip(1, falling)
    height = end + draw.number(0, 6)
    total, first, second = (definite(x**k * (height + slope * x), x, -1, end) for k in range(3))
    points, weights = parts.gauss(-1, end)
    weights = weights * (height + slope * points)
    centre = 0 if about_zero else np.average(scale * points, weights=weights)
    density = f"f(x) = c·({height} {'-' if falling else '+'} x)"
    return Problem(
        f"X has the density {density} for -1 ≤ x ≤ {end}, and 0 elsewhere, where c is a constant. "
        f"Let Y = {scale}X. Find {'E(Y^2)' if about_zero else 'the variance of Y'}.",
        f"设随机变量 X 的概率密度在 -1 ≤ x ≤ {end} 时为 {density}，在其他处为 0，其中 c 为常数。"
        f"令 Y = {scale}X，求 {'E(Y^2)' if about_zero else 'Y 的方差'}。",
        scale**2 * (second / total - (0 if about_zero else first / total) ** 2),
        np.average((scale * points - centre) ** 2, weights=weights),
    )


@template("much", parts.DEPENDENCE, parts.OFF_BY_ONE)
def every_colour(draw: Draw, replaced: bool, one_more: bool) -> Problem:
    """Count the ways to miss one colour and two, and combine them by inclusion and exclusion."""
    counts, n = [draw.number(1, 6) for _ in range(3)], draw.pick([4, 5]) + one_more
    require(sum(counts) > n + 1)
    ways = pow if replaced else math.comb
    subsets = (subset for size in (1, 2, 3) for subset in itertools.combinations(counts, size))
    full = sum((-1) ** (3 - len(subset)) * ways(sum(subset), n) for subset in subsets)
    hands = [hand for hand in itertools.product(range(1, n), repeat=3) if sum(hand) == n]
    law = (
        stats.multinomial(n, np.divide(counts, sum(counts)))
        if replaced
        else stats.multivariate_hypergeom(counts, n)
    )
    return Problem(
        f"A bag holds {counts[0]} red, {counts[1]} blue and {counts[2]} white balls. From it, {n} are drawn "
        f"at random {'with' if replaced else 'without'} replacement. "
        "Find the probability that every colour appears.",
        f"袋中有 {counts[0]} 个红球、{counts[1]} 个蓝球和 {counts[2]} 个白球，从中"
        f"{'有放回' if replaced else '不放回'}地随机取 {n} 次，每次一球，求三种颜色的球都被取到的概率。",
        sp.Rational(full, ways(sum(counts), n)),
        law.pmf(hands).sum(),
    )


@template("much", parts.DEPENDENCE, parts.RATE)
def exponential_race(draw: Draw, summed: bool, means: bool) -> Problem:
    """Find the law of the sum or the maximum, condition on Z, and integrate."""
    given = [draw.number(1, 7) for _ in range(3)]
    a, b, c = rates = [sp.Integer(value) ** flip(1, means) for value in given]
    p, q, r = map(float, rates)

    def done_by(z: float) -> float:
        return integrate.quad(lambda u: -p * math.exp(-p * u) * math.expm1(-q * (z - u * summed)), 0, z)[0]

    asked, listed = f"P({'X + Y' if summed else 'max(X, Y)'} < Z)", ", ".join(map(str, given))
    return Problem(
        f"X, Y and Z are independent and exponentially distributed, with {'means' if means else 'rates'} "
        f"{listed} respectively. Find {asked}.",
        f"设随机变量 X, Y, Z 相互独立，且都服从指数分布，其{'均值' if means else '速率参数'}分别为 {listed}，"
        f"求 {asked}。",
        # Taking X < Z and Y < Z for independent events gives the answer for the sum.
        a / (a + c) * b / (b + c) if summed else 1 - c / (a + c) - c / (b + c) + c / (a + b + c),
        integrate.quad(lambda z: r * math.exp(-r * z) * done_by(z), 0, 40 / r, epsabs=1e-12)[0],
    )


TOPICS = {
    "calculus": (parametric_curve, taylor_limit, parabolic_region, first_order_equation),
    "linear algebra": (matrix_equation, adjugate_spectrum, plane_distance, change_of_basis),
    "probability": (moved_balls, density_variance, every_colour, exponential_race),
}
