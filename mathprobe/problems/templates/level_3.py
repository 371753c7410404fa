"""Level 3: problems of the second year, in about five dependent steps."""

import math

import numpy as np
import sympy as sp
from scipy import integrate, linalg

from mathprobe.problems.templates import parts
from mathprobe.problems.templates.parts import Draw, Problem, definite, flip, require, show, template

n, r, x, y, z = sp.symbols("n r x y z")
XYZ = sp.Matrix([x, y, z])


@template("much", parts.TERM, parts.SIGN)
def resonant_equation(draw: Draw, shifted: bool, minus: bool) -> Problem:
    """Find the roots, notice the resonance, find a particular solution, fit both constants, and evaluate."""
    p, q = draw.pick([(1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2), (2, -1), (1, -2)])
    k, start, speed = flip(draw.number(1, 3), minus), draw.number(1, 6), draw.signed(9)
    speed += k * shifted  # As if the constants were fitted without the particular solution k·x·e^(px).
    second = sp.Rational(speed - k - p * start, q - p)
    left = parts.combination([1, -p - q, p * q], ["y''", "y'", "y"])
    equation = f"{left} = {show(k * (p - q) * sp.exp(p * x))}"

    def slope(u: float, v: np.ndarray) -> list[float]:
        return [v[1], (p + q) * v[1] - p * q * v[0] + k * (p - q) * math.exp(p * u)]

    return Problem(
        f"The function y(x) satisfies {equation}, with y(0) = {start} and y'(0) = {speed}. Find y(ln(2)).",
        f"设 y(x) 是微分方程 {equation} 满足初始条件 y(0) = {start}，y'(0) = {speed} 的特解，求 y(ln(2))。",
        (start - second + k * sp.log(2)) * 2**p + second * sp.Integer(2) ** q,
        parts.flow(slope, 0, math.log(2), [start, speed])[0],
    )


@template("much", parts.BASE, parts.LIMITS)
def surface_flux(draw: Draw, closed: bool, cone: bool) -> Problem:
    """Take the divergence, close the surface, integrate three times, and allow for the base."""
    a, b, c, d = draw.number(1, 4), draw.number(1, 5), draw.number(1, 5), draw.signed(6)
    edge = draw.pick([1, 2])
    height = edge**2 - (edge * r if cone else r**2)
    inside = 2 * definite(r * height * (3 * a * r**2 / 2 + b * height / 2 + c), r, 0, edge)
    # The check integrates the field over the surface itself.
    (s, weights), angle = parts.gauss(0, edge), np.arange(16)[:, None] * np.pi / 8
    u, v, w = s * np.cos(angle), s * np.sin(angle), edge**2 - (edge * s if cone else s**2)
    outward = ((a * u**3 + v) * u + b * v * w * v) * (edge / s if cone else 2) + c * w + d - d * closed
    field = f"F = ({show(a * x**3 + y)}, {show(b * y * z)}, {show(c * z + d)})"
    top = f"{edge**2} - " + (f"{'2·' * (edge - 1)}√(x^2 + y^2)" if cone else "x^2 - y^2")
    en = f"outward flux of {field} through the whole boundary of the solid 0 ≤ z ≤ {top}"
    zh = f"设 Σ 为立体 0 ≤ z ≤ {top} 的整个边界曲面，取外侧"
    if not closed:
        en = f"upward flux of {field} through the open surface z = {top}, z ≥ 0"
        zh = f"设 Σ 为曲面 z = {top} 在 z ≥ 0 的部分，取上侧"
    return Problem(
        f"Find the {en}.",
        f"{zh}，求向量场 {field} 穿过 Σ 流向指定侧的通量。",
        sp.pi * (inside + (0 if closed else d * edge**2)),
        2 * np.pi * outward.mean(axis=0) @ (s * weights),
    )


@template("much", parts.OFF_BY_ONE, parts.SIGN)
def power_series(draw: Draw, from_one: bool, minus: bool) -> Problem:
    """Divide the polynomials, then sum the geometric series, its derivative and its integral, and combine."""
    a, b, q = draw.number(3, 12), flip(draw.number(1, 4), minus), draw.pick([2, 3])
    ratio, start = sp.Rational(1, q), int(from_one)
    whole = a * (2 * ratio - 1) / (1 - ratio) ** 2 + (a + b) * q * sp.log(1 / (1 - ratio))
    term = f"({show(a * n**2 + b)})/((n + 1)·{q}^n)"
    require(a + b)
    return Problem(
        f"Find the sum of {term} for n from {start} to ∞.",
        f"求级数 Σ_(n={start})^∞ {term} 的和。",
        whole - b * start,
        math.fsum((a * k**2 + b) / ((k + 1) * q**k) for k in range(start, 120)),
    )


@template("much", parts.ROLES, parts.SIGN)
def two_multipliers(draw: Draw, swapped: bool, minus: bool) -> Problem:
    """Form the Lagrangian, write the point in the multipliers, solve for both, find the point, evaluate."""
    weights, [row] = [draw.number(1, 4) for _ in range(3)], draw.matrix(1, 3, 3)
    totals = [draw.number(1, 7), draw.number(1, 7)][:: flip(1, swapped)]
    rows = [[1, 1, 1], [row[0], row[1], flip(row[2], minus)]]
    require(len({*rows[1]}) > 1)
    matrix, sides = sp.Matrix(rows), sp.Matrix(totals)
    f = show(sum(weight * v**2 for weight, v in zip(weights, XYZ, strict=True)))
    first, second = (f"{show(left)} = {right}" for left, right in zip(matrix * XYZ, totals, strict=True))
    gram = matrix * sp.diag(*(sp.Rational(1, weight) for weight in weights)) * matrix.T
    return Problem(
        f"Find the minimum of {f} subject to {first} and {second}.",
        f"求函数 f(x, y, z) = {f} 在约束条件 {first} 和 {second} 下的最小值。",
        sides.dot(gram.LUsolve(sides)),
        np.square(np.linalg.lstsq(rows / np.sqrt(weights), totals)[0]).sum(),
    )


@template("much", parts.COMPLEMENT, parts.SIGN)
def null_space_projection(draw: Draw, distance: bool, minus: bool) -> Problem:
    """Solve the system, make the basis orthogonal, project onto each vector, and add the squares."""
    rows, [v] = draw.matrix(2, 4, 2), draw.matrix(1, 4, 4)
    rows[1][3] = flip(rows[1][3], minus)
    require(np.linalg.matrix_rank(rows) == 2)
    matrix, vector = sp.Matrix(rows), sp.Matrix(v)
    across = (matrix * vector).dot((matrix * matrix.T).LUsolve(matrix * vector))
    basis = linalg.null_space(rows)
    shadow = basis @ basis.T @ v
    return Problem(
        f"W is the null space of the matrix {rows}, written row by row, and v = {tuple(v)}. Find the square "
        f"of the {'distance from v to' if distance else 'length of the orthogonal projection of v onto'} W.",
        f"设 A = {rows}（按行给出），W 为 A 的零空间，v = {tuple(v)}。在标准内积下，"
        f"求 v {'到 W 的距离' if distance else '在 W 上的正交投影的长度'}的平方。",
        across if distance else vector.dot(vector) - across,
        np.square(v - shadow if distance else shadow).sum(),
    )


@template("much", parts.TRANSPOSE, parts.SIGN)
def linear_flow(draw: Draw, transposed: bool, minus: bool) -> Problem:
    """Find the eigenvalues, both eigenvectors and both constants, and evaluate."""
    p, q = draw.pick([(1, 2), (1, 3), (2, 3), (-1, 2), (-1, 3), (1, 4), (-2, 1)])
    a, b, start = draw.signed(5), draw.signed(4), [draw.number(3, 12), flip(draw.pick([1, 2]), minus)]
    c, rest = divmod(a * (p + q - a) - p * q, b)
    require(c and not rest)
    rows = [[a, c], [b, p + q - a]] if transposed else [[a, b], [c, p + q - a]]
    matrix, one, two = sp.Matrix(rows), sp.eye(2), sp.Integer(2)
    exponential = (two**p * (matrix - q * one) - two**q * (matrix - p * one)) / (p - q)
    system = "x' = {}, y' = {}".format(*(parts.combination(row, "xy") for row in rows))
    return Problem(
        f"The functions x(t) and y(t) satisfy {system}, with x(0) = {start[0]} and y(0) = {start[1]}. "
        "Find x(ln(2)).",
        f"设 x(t), y(t) 是微分方程组 {system} 满足初始条件 x(0) = {start[0]}，y(0) = {start[1]} 的解，"
        "求 x(ln(2))。",
        (exponential * sp.Matrix(start))[0],
        linalg.expm(np.multiply(rows, math.log(2)))[0] @ start,
    )


@template("much", parts.FACTOR, parts.SIGN)
def form_on_a_circle(draw: Draw, doubled: bool, minus: bool) -> Problem:
    """Eliminate z, write both forms as matrices, expand det(A - λB), solve, and pick the root."""
    a, b, c = (draw.number(1, 7) for _ in range(3))
    cross = flip(draw.number(1, 3), minus) * (1 + doubled)  # As if the matrix took the whole coefficient.
    k = draw.pick([-2, -1, 1, 2])
    form, plane = show(a * x**2 + b * y**2 + c * z**2 + 2 * cross * x * y), show(x + k * y + z)
    # With z = -x - k·y, the maximum is the larger root of det(A - λB) = (k² + 2)·λ² - middle·λ + det(A).
    first, second, mixed = a + c, b + c * k**2, cross + c * k
    middle = first * (1 + k**2) + 2 * second - 2 * k * mixed
    basis = linalg.null_space([[1, k, 1]])
    return Problem(
        f"Find the maximum of {form} subject to x^2 + y^2 + z^2 = 1 and {plane} = 0.",
        f"求二次型 f(x, y, z) = {form} 在条件 x^2 + y^2 + z^2 = 1 和 {plane} = 0 下的最大值。",
        (middle + sp.sqrt(middle**2 - 4 * (k**2 + 2) * (first * second - mixed**2))) / (2 * k**2 + 4),
        np.linalg.eigvalsh(basis.T @ [[a, cross, 0], [cross, b, 0], [0, 0, c]] @ basis)[-1],
    )


@template("much", parts.ROLES, parts.SIGN)
def spectral_sum(draw: Draw, swapped: bool, minus: bool) -> Problem:
    """Complete one eigenvector, find the third, normalise all three, expand w in them, and add up."""
    (a, b), (c, d) = draw.matrix(2, 2, 2)
    values, [(x, y, z)] = [draw.number(1, 6) for _ in range(3)], draw.matrix(1, 3, 3)
    u, v, w = (a, b, 1), (c, d, -a * c - b * d), (x, flip(y, minus), z)
    require(len({*values}) == 3)
    listed = ", ".join(map(str, sorted(values)))
    values[:2] = values[:2][:: flip(1, swapped)]
    axes = [sp.Matrix(axis) for axis in (u, v, np.cross(u, v))]
    basis = np.column_stack([u, v, linalg.null_space([u, v])])
    return Problem(
        f"A real symmetric 3×3 matrix A has the eigenvalues {listed}. The vector {u} is an eigenvector for "
        f"{values[0]}, and ({c}, {d}, t) is one for {values[1]}. Let w be the column vector {w}. "
        "Find wᵀA⁻¹w.",
        f"设 3 阶实对称矩阵 A 的特征值为 {listed}，{u}ᵀ 和 ({c}, {d}, t)ᵀ 分别是 A 的"
        f"属于特征值 {values[0]} 和 {values[1]} 的特征向量，w = {w}ᵀ，求 wᵀA⁻¹w。",
        sum(axis.dot(sp.Matrix(w)) ** 2 / axis.dot(axis) / k for axis, k in zip(axes, values, strict=True)),
        float(np.linalg.solve(basis * values @ np.linalg.inv(basis), w) @ w),
    )


@template("much", parts.OVERLAP, parts.ROLES)
def pattern_wait(draw: Draw, plain: bool, swapped: bool) -> Problem:
    """Set up a state for each part of the pattern, find where a miss falls back to, and solve."""
    pattern = "".join(draw.pick("HT") for _ in range(draw.pick([4, 5])))
    heads, tails = [draw.number(1, 5), draw.number(1, 5)][:: flip(1, swapped)]
    require(len({*pattern}) == 2)
    # With its letters sorted, a pattern is just as likely and cannot overlap itself.
    pattern, size = "".join(sorted(pattern)) if plain else pattern, len(pattern)
    chances = {"H": sp.Rational(heads, heads + tails), "T": sp.Rational(tails, heads + tails)}
    overlaps = [pattern[:k] for k in range(1, size + 1) if pattern.endswith(pattern[:k])]
    moves = np.zeros((size, size + 1))
    for state in range(size):
        for face, chance in chances.items():
            kept = max(k for k in range(size + 1) if (pattern[:state] + face).endswith(pattern[:k]))
            moves[state, kept] += float(chance)
    return Problem(
        f"A coin shows heads (H) with probability {chances['H']}, and otherwise tails (T). It is tossed "
        f"until the last tosses read {pattern}. Find the expected number of tosses.",
        f"一枚硬币每次掷出正面（H）的概率为 {chances['H']}，否则为反面（T）。独立重复地抛掷，"
        f"直到首次连续出现序列 {pattern} 为止，求抛掷次数的数学期望。",
        sum(1 / sp.Mul(*map(chances.get, overlap)) for overlap in overlaps),
        np.linalg.solve(np.eye(size) - moves[:, :size], np.ones(size))[0],
    )


@template("much", parts.COVARIANCE, parts.LIMITS)
def triangle_density(draw: Draw, apart: bool, above: bool) -> Problem:
    """Normalise the density, find five moments, form the variances and the covariance, and combine."""
    a, b, j, k = draw.number(1, 4), draw.number(0, 3), draw.number(1, 4), draw.signed(4)

    def integral(i: int, m: int) -> sp.Expr:
        """Of x^i·y^m times a·x + b·y, over the triangle."""
        terms = ((a, i + 1, m), (b, i, m + 1))
        return sum(sp.Rational(c, ((p if above else q) + 1) * (p + q + 2)) for c, p, q in terms)

    ex, ey, exx, eyy, exy = (
        integral(*pair) / integral(0, 0) for pair in [(1, 0), (0, 1), (2, 0), (0, 2), (1, 1)]
    )
    points, weights = parts.gauss(0, 1)
    larger, smaller = np.repeat(points, len(points)), np.outer(points, points).ravel()
    u, v = (smaller, larger) if above else (larger, smaller)
    spread = np.cov(
        j * u, k * v, ddof=0, aweights=np.outer(weights * points, weights).ravel() * (a * u + b * v)
    )
    first, second, both = (parts.combination(pair, "XY") for pair in ([j, 0], [0, k], [j, k]))
    asked = f"Var({first}) + Var({second})" if apart else f"Var({both})"
    density, region = f"c·({show(a * x + b * y)})", "0 < x < y < 1" if above else "0 < y < x < 1"
    return Problem(
        f"(X, Y) has the joint density {density} for {region}, and 0 elsewhere, where c is a constant. "
        f"Find {asked}.",
        f"设二维随机变量 (X, Y) 的联合概率密度在 {region} 时为 {density}，在其他处为 0，其中 c 为常数，"
        f"求 {asked}。",
        j**2 * (exx - ex**2) + k**2 * (eyy - ey**2) + (0 if apart else 2 * j * k * (exy - ex * ey)),
        spread.trace() if apart else spread.sum(),
    )


@template("much", parts.ROLES, parts.OFF_BY_ONE)
def chain_in_reverse(draw: Draw, swapped: bool, longer: bool) -> Problem:
    """Set up the balance equations, solve them, take a power of the matrix, and apply Bayes' rule."""
    size = draw.number(3, 5)
    cuts = [sorted(draw.pick(range(size + 1)) for _ in range(2)) for _ in range(3)]
    counts = np.diff(cuts, prepend=0, append=size)
    require(np.linalg.matrix_power(counts, 2).all())
    matrix, (i, j), steps = sp.Matrix(counts) / size, (1, 0) if swapped else (0, 1), 2 + longer
    [law] = (matrix.T - sp.eye(3)).nullspace()
    joint = (
        np.linalg.matrix_power(counts / size, 4096)[0] * np.linalg.matrix_power(counts / size, steps)[:, j]
    )
    asked = f"P(X_0 = {i + 1} | X_{steps} = {j + 1})"
    return Problem(
        f"A Markov chain on the states 1, 2, 3 has the transition matrix {matrix.tolist()}, written row by "
        f"row, and starts in its stationary distribution. Find {asked}.",
        f"设齐次马尔可夫链的状态为 1, 2, 3，一步转移概率矩阵为 {matrix.tolist()}（按行给出），"
        f"初始分布为其平稳分布，求 {asked}。",
        law[i] * (matrix**steps)[i, j] / law[j],
        joint[i] / joint.sum(),
    )


@template("much", parts.TERM, parts.SIGN)
def normal_given_sum(draw: Draw, shifted: bool, negative: bool) -> Problem:
    """Find the sum's mean, variance and covariance with X, then X's conditional mean and variance."""
    (mx, my), [vx, vy] = draw.matrix(1, 2, 3)[0], [draw.number(2, 7) for _ in range(2)]
    c, k, total = flip(draw.number(1, 3), negative), draw.pick([1, 2]), draw.signed(6)
    require(c**2 < vx * vy)
    total += (mx + k * my) * shifted  # As if the sum's mean were not subtracted.
    slope = sp.Rational(vx + k * c, vx + 2 * k * c + k**2 * vy)
    points = np.linspace(-150, 150, 3001)
    offsets = np.array([points - mx, (total - points) / k - my])
    exponent = (offsets * np.linalg.solve([[vx, c], [c, vy]], offsets)).sum(axis=0) / 2
    density = np.exp(exponent.min() - exponent)
    given = [f"E(X) = {mx}", f"E(Y) = {my}", f"Var(X) = {vx}", f"Var(Y) = {vy}", f"Cov(X, Y) = {c}"]
    asked = f"E(X^2 | {parts.combination([1, k], 'XY')} = {total})"
    return Problem(
        f"(X, Y) is bivariate normal, with {', '.join(given)}. Find {asked}.",
        f"设 (X, Y) 服从二维正态分布，且 {'，'.join(given)}，求条件期望 {asked}。",
        (mx + slope * (total - mx - k * my)) ** 2 + vx - slope * (vx + k * c),
        integrate.trapezoid(points**2 * density) / integrate.trapezoid(density),
    )


TOPICS = {
    "calculus": (resonant_equation, surface_flux, power_series, two_multipliers),
    "linear algebra": (null_space_projection, linear_flow, form_on_a_circle, spectral_sum),
    "probability": (pattern_wait, triangle_density, chain_in_reverse, normal_given_sum),
}
