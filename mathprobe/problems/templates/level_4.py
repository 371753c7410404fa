"""Level 4: problems of third-year courses, in six or more dependent steps."""

import math

import numpy as np
import sympy as sp
from numpy.polynomial import Legendre, Polynomial
from scipy import integrate, linalg

from mathprobe.problems.templates import parts
from mathprobe.problems.templates.parts import Draw, Problem, definite, flip, require, show, template

s, t, x, y = sp.symbols("s t x y")


@template("much", parts.POLE, parts.SIGN)
def double_pole(draw: Draw, swapped: bool, minus: bool) -> Problem:
    """Close the contour, find the poles inside it and their orders, take the simple residue,
    differentiate at the double pole, evaluate there, and add.
    """
    low, gap, k, c = draw.number(1, 3), draw.pick([1, 2]), draw.number(2, 9), flip(draw.number(1, 6), minus)
    a, b = (low + gap, low) if swapped else (low, low + gap)
    require(c not in (k * a**2, k * b**2))
    f = f"({show(k * x**2 + c)})/((x^2 + {a**2})^2·(x^2 + {b**2}))"

    def integrand(u: float) -> float:
        return (k * u**2 + c) / ((u**2 + a**2) ** 2 * (u**2 + b**2))

    return Problem(
        f"Find the integral of {f} with respect to x from -∞ to ∞.",
        f"计算反常积分 ∫_(-∞)^(+∞) {f} dx。",
        sp.pi * sp.Rational(k * a**2 * b + c * (2 * a + b), 2 * a**3 * b * (a + b) ** 2),
        integrate.quad(integrand, -np.inf, np.inf, epsabs=1e-13)[0],
    )


@template("much", parts.ROLES, parts.SIGN)
def least_action(draw: Draw, swapped: bool, minus: bool) -> Problem:
    """Derive the Euler–Lagrange equation, find its exponents and a particular solution, fit both ends,
    put the extremal back into the integrand, and integrate.
    """
    k, m = draw.pick([1, 2]), flip(1, minus)
    left, right = [draw.number(3, 12), draw.number(3, 12)][:: flip(1, swapped)]
    c = k * (k + 1)
    # y + m solves a homogeneous Euler equation, whose integral is a boundary term.
    falling = sp.Rational(2 ** (k + 1) * (2**k * (left + m) - right - m), 2 ** (2 * k + 1) - 1)
    w = (left + m - falling) * x**k + falling / x ** (k + 1)
    boundary = x**2 * w * w.diff(x)
    # The check is Ritz's method: a straight line, plus polynomials that vanish at both ends.
    u, weights = parts.gauss(1, 2)
    bumps = [Legendre.basis(i + 2, [1, 2]) - Legendre.basis(i, [1, 2]) for i in range(12)]
    curves = [Polynomial([2 * left - right + m, right - left]), *bumps]
    squared = np.transpose([[*u * f.deriv()(u), *c**0.5 * f(u)] for f in curves] * np.tile(weights, 2) ** 0.5)
    f = f"x^2·(y')^2 + {parts.combination([c, 2 * c * m], ['y^2', 'y'])}"
    return Problem(
        f"Find the least value of the integral of {f} with respect to x from 1 to 2, among continuously "
        f"differentiable functions y(x) with y(1) = {left} and y(2) = {right}.",
        f"在满足边界条件 y(1) = {left}，y(2) = {right} 的连续可微函数 y(x) 中，"
        f"求泛函 J[y] = ∫_1^2 ({f}) dx 的最小值。",
        boundary.subs(x, 2) - boundary.subs(x, 1) - c,
        np.linalg.lstsq(squared[:, 1:], squared[:, 0])[1][0] - c,
    )


@template("much", parts.SINE, parts.SIGN)
def poisson_annulus(draw: Draw, exchanged: bool, minus: bool) -> Problem:
    """Find a particular solution, subtract it from the data, expand those on both circles, separate the
    variables, fit the radial mode and the angular one, and evaluate.
    """
    a, b, c = draw.number(1, 9), draw.number(1, 6), flip(draw.number(1, 4), minus)
    inner, outer = (y, x) if exchanged else (x, y)
    # At r = 2, the mode 1, ln(r) is the mean of its ends, and the mode r², 1/r² is 4/17 of their sum.
    exact = sp.Rational(2 * a + 32 * b - 9 * c, 8) + flip(sp.Rational(2 * (a - 16 * b), 17), exchanged)
    # The check fits harmonic functions to points on both circles.
    circle = np.exp(2j * np.pi * np.arange(16) / 16)
    points, cosine = np.array([*circle, *4 * circle, 2]), circle.imag if exchanged else circle.real
    harmonics = np.column_stack([np.log(abs(points)), *((points**i).real for i in range(-4, 5))])
    data = np.array([*a * cosine**2, *16 * b * (1 - cosine**2)]) - c * abs(points[:-1]) ** 2 / 4
    equation, near, far = f"u_xx + u_yy = {c}", f"u = {show(a * inner**2)}", f"u = {show(b * outer**2)}"
    return Problem(
        f"The function u(x, y) satisfies {equation} in the annulus 1 < x^2 + y^2 < 16, with {near} on the "
        f"inner circle and {far} on the outer circle. Find u(2, 0).",
        f"设 u(x, y) 在圆环域 1 < x^2 + y^2 < 16 内满足泊松方程 {equation}，在内圆周上 {near}，"
        f"在外圆周上 {far}，求 u(2, 0)。",
        exact,
        harmonics[-1] @ np.linalg.lstsq(harmonics[:-1], data)[0] + c,
    )


@template("much", parts.KERNEL, parts.SIGN)
def fredholm_equation(draw: Draw, transposed: bool, minus: bool) -> Problem:
    """Separate the kernel, write φ in two unknown moments, substitute it back, find six integrals,
    solve for the moments, and evaluate.
    """
    [[a, b]], c, d = draw.matrix(1, 2, 4), draw.number(4, 12), flip(draw.number(1, 3), minus)
    # The kernel is a·x·t² + b·x², or its transpose: these are the powers of x and of t in its two terms.
    (i, j), inner = [(1, 2), (2, 0)][:: flip(1, transposed)]
    moments = sp.Matrix([[sp.Rational(1, k + power + 1) for k in (i, j, 0, 1)] for power in inner])
    system = sp.eye(2) - moments[:, :2] * sp.diag(a, b)
    require(system[0, 0] * system[1, 1] != system[0, 1] * system[1, 0])
    f, kernel = c + d * x, show(a * x**i * t ** inner[0] + b * x**j * t ** inner[1])
    # The check is Nyström's method, with x = 1 as one more point that has no weight.
    points, weights = (np.append(values, end) for values, end in zip(parts.gauss(0, 1), (1, 0), strict=True))
    u, v = np.meshgrid(points, points, indexing="xy" if transposed else "ij")
    equation = f"φ(x) = {show(f)} + ∫_0^1 ({kernel})·φ(t) dt"
    return Problem(
        f"The continuous function φ satisfies {equation} for 0 ≤ x ≤ 1. Find φ(1).",
        f"设连续函数 φ(x) 满足第二类弗雷德霍姆积分方程 {equation}（0 ≤ x ≤ 1），求 φ(1)。",
        c + d + sp.Matrix([a, b]).dot(system.LUsolve(moments[:, 2:] * sp.Matrix([c, d]))),
        np.linalg.solve(np.eye(len(points)) - (a * u * v**2 + b * u**2) * weights, c + d * points)[-1],
    )


@template("much", parts.FACTOR, parts.SIGN)
def defective_root(draw: Draw, doubled: bool, minus: bool) -> Problem:
    """Find the characteristic polynomial, its roots, the eigenvectors and a Jordan chain, take the root of
    the block, invert the basis, and change back.
    """
    p, q = draw.pick([(1, 2), (2, 1), (2, 3), (3, 2), (1, 3), (3, 1)])
    k = flip(draw.number(1, 3), minus) * (1 + doubled)  # As if the half in the derivative of √λ were missed.
    entries, i = [[draw.pick([-1, 0, 1]) for _ in range(3)] for _ in range(3)], draw.pick([0, 1, 2])
    require(abs(round(np.linalg.det(entries))) == 1)
    back = np.linalg.inv(entries).round().astype(int)
    require(entries[i][0] * back[1, i])  # The Jordan chain must enter the entry asked for.
    basis, inverse = sp.Matrix(entries), sp.Matrix(back)
    root = basis * sp.Matrix([[p, sp.Rational(k, 2 * p), 0], [0, p, 0], [0, 0, q]]) * inverse
    rows = (root * root).tolist()
    return Problem(
        f"Let A = {rows}, written row by row. B is the matrix with B^2 = A whose eigenvalues are all "
        f"positive. Find the entry in row {i + 1}, column {i + 1} of B.",
        f"设 A = {rows}（按行给出），矩阵 B 满足 B^2 = A，且 B 的特征值全为正数，"
        f"求 B 第 {i + 1} 行第 {i + 1} 列的元素。",
        root[i, i],
        linalg.sqrtm(np.array(rows, dtype=float))[i, i].real,
    )


@template("much", parts.TRANSPOSE, parts.SIGN)
def shortest_solution(draw: Draw, transposed: bool, minus: bool) -> Problem:
    """Find the rank, form the normal equations, solve them, find the null space, project onto it,
    and subtract.
    """
    core, mixes, [b] = draw.matrix(2, 2, 3), draw.matrix(2, 2, 1), draw.matrix(1, 3, 6)
    require(round(np.linalg.det(core)))
    b[2] = flip(b[2], minus)
    left, right = (
        sp.Matrix([[1, 0], [0, 1], mixes[0]]) * sp.Matrix(core),
        sp.eye(2).row_join(sp.Matrix(mixes[1])),
    )
    left, right = (right.T, left.T) if transposed else (left, right)
    rows = (left * right).tolist()
    return Problem(
        f"Let A = {rows}, written row by row, and let b be the column vector {tuple(b)}. Among the "
        "least-squares solutions of Ax = b, x has the least Euclidean norm. Find the first component of x.",
        f"设 A = {rows}（按行给出），b = {tuple(b)}ᵀ，求线性方程组 Ax = b 的极小范数最小二乘解的第一个分量。",
        (right.T * (left.T * left * right * right.T).LUsolve(left.T * sp.Matrix(b)))[0],
        np.linalg.lstsq(np.array(rows, dtype=float), b, rcond=1e-10)[0][0],
    )


@template("much", parts.ROLES, parts.SIGN)
def best_approximation(draw: Draw, swapped: bool, falling: bool) -> Problem:
    """Find the weight's moments, the Gram matrix and the inner products with f, solve for the projection,
    find both squared norms, and subtract.
    """
    (a, b), k = [draw.number(1, 7), draw.signed(7)][:: flip(1, swapped)], draw.number(1, 3)
    f, slope = a * x**3 + b * x**2, flip(1, falling)
    moments = [sp.Rational(2 * slope, n + 2) if n % 2 else sp.Rational(2 * k, n + 1) for n in range(7)]
    basis = sp.Matrix([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, b, a]])
    gram = basis * sp.Matrix(4, 4, lambda i, j: moments[i + j]) * basis.T
    u, weights = parts.gauss(-1, 1)
    fit = np.polyfit(u, a * u**3 + b * u**2, 1, w=np.sqrt(weights * (k + slope * u)), full=True)
    product = f"⟨f, g⟩ = ∫_(-1)^1 f(x)·g(x)·({k} {'-' if falling else '+'} x) dx"
    return Problem(
        f"Real polynomials have the inner product {product}. Find the square of the distance from "
        f"{show(f)} to the subspace of polynomials of degree at most 1.",
        f"在实系数多项式空间中定义内积 {product}，求 {show(f)} 到次数不超过 1 的多项式子空间的距离的平方。",
        gram.det() / gram[:2, :2].det(),
        fit[1][0],
    )


@template("much", parts.TRANSPOSE, parts.SIGN)
def lyapunov_cost(draw: Draw, transposed: bool, minus: bool) -> Problem:
    """Check stability, write the integrand as a matrix, set up Lyapunov's equation, expand it into three
    equations, solve them, and evaluate the form at the start.
    """
    a, d, [[b, c]] = -draw.number(1, 4), -draw.number(1, 4), draw.matrix(1, 2, 4)
    k, start = draw.number(2, 4), [draw.number(1, 4), flip(draw.number(1, 4), minus)]
    require(a * d > b * c)
    b, c = (c, b) if transposed else (b, c)
    form = sp.Matrix([[2 * a, 2 * c, 0], [b, a + d, c], [0, 2 * b, 2 * d]]).LUsolve(sp.Matrix([-1, 0, -k]))
    # The check integrates v ⊗ v, which follows a linear system of its own, along the trajectory v.
    matrix, one = [[a, b], [c, d]], np.eye(2)
    squares = np.linalg.solve(np.kron(matrix, one) + np.kron(one, matrix), -np.kron(start, start))
    system = f"x' = {parts.combination([a, b], 'xy')}, y' = {parts.combination([c, d], 'xy')}"
    return Problem(
        f"The functions x(t) and y(t) satisfy {system}, with x(0) = {start[0]} and y(0) = {start[1]}. "
        f"Find the integral of x^2 + {k}·y^2 with respect to t from 0 to ∞.",
        f"设线性系统 {system} 的初始状态为 x(0) = {start[0]}，y(0) = {start[1]}，"
        f"求二次型性能指标 J = ∫_0^∞ (x^2 + {k}·y^2) dt 的值。",
        form.dot(sp.Matrix([start[0] ** 2, 2 * start[0] * start[1], start[1] ** 2])),
        squares[0] + k * squares[3],
    )


@template("much", parts.EVENT, parts.ROLES)
def conditioned_walk(draw: Draw, at_zero: bool, swapped: bool) -> Problem:
    """Set up and solve four equations for the chances of absorption, condition the steps on them, and
    set up and solve four more for the times.
    """
    odds = [[draw.number(1, 2), draw.number(1, 2)][:: flip(1, swapped)] for _ in range(4)]
    ups = [sp.Rational(up, up + down) for up, down in odds]
    moves = sp.Matrix(4, 6, lambda i, j: {i: 1 - ups[i], i + 2: ups[i]}.get(j, 0))
    end, visits = 0 if at_zero else 5, (sp.eye(4) - moves[:, 1:5]).inv()
    chances = visits * moves[:, end]
    # The check follows the walk's distribution, step by step.
    step, law, stops = np.array(moves, dtype=float), np.eye(6)[2], []
    while law[1:5].sum() > 1e-15:
        stops.append((law := law[1:5] @ step)[end])
    numeric = np.average(np.arange(len(stops)) + 1, weights=stops)
    require(numeric > 3)  # Otherwise the three steps from 2 to 5 would rule this option out.
    listed = ", ".join(map(str, ups))
    return Problem(
        f"A random walk on 0, 1, …, 5 starts at 2 and stops on reaching 0 or 5. From 1, 2, 3, 4 it steps up "
        f"with probabilities {listed} respectively, and otherwise down. Given that it stops at {end}, find "
        "the expected number of steps.",
        f"质点在 0, 1, …, 5 上作随机游动，0 和 5 为吸收壁。质点位于 1, 2, 3, 4 时，分别以概率 {listed} "
        f"向右移动一步，否则向左移动一步。设质点从 2 出发，已知它最终在 {end} 处被吸收，"
        "求移动步数的条件期望。",
        (visits * chances)[1] / chances[1],
        numeric,
    )


@template("much", parts.LIMITS, parts.TERM)
def brownian_integral(draw: Draw, at_end: bool, about_zero: bool) -> Problem:
    """Turn X into an Itô integral, find its kernel, its variance and its covariance with W, and then the
    conditional mean and variance.
    """
    a, b, time = draw.number(1, 5), draw.number(0, 6), 1 + at_end
    kernel, seen = sp.expand(definite(a * t + b, t, s, 2)), sp.Rational(1, draw.pick([2, 3, 4]))
    # E(X²) exceeds the variance by the squared mean, and both corrections are multiples of Cov(X, W)².
    share = seen**2 / time**2 * int(about_zero) - sp.Rational(1, time)
    # The check integrates the covariance min(u, v) of the motion itself.
    variance = 2 * integrate.dblquad(lambda v, u: (a * u + b) * (a * v + b) * v, 0, 2, 0, lambda u: u)[0]
    slope = integrate.quad(lambda u: (a * u + b) * min(u, time), 0, 2, points=[1])[0] / time
    integral = f"X = ∫_0^2 {f'({show(a * t + b)})' if b else show(a * t)}·W(t) dt"
    asked = f"{'E(X^2' if about_zero else 'Var(X'} | W({time}) = {seen})"
    return Problem(
        f"W is a standard Brownian motion, and {integral}. Find {asked}.",
        f"设 W(t) 为标准布朗运动，{integral}，求条件{'期望' if about_zero else '方差'} {asked}。",
        definite(kernel**2, s, 0, 2) + share * definite(kernel, s, 0, time) ** 2,
        variance - slope**2 * time + (slope * float(seen)) ** 2 * about_zero,
    )


@template("much", parts.LOST, parts.OFF_BY_ONE)
def lossy_queue(draw: Draw, everyone: bool, roomier: bool) -> Problem:
    """List the rates, balance them, normalise, find the mean number present, the chance of being turned
    away and the rate of entry, and apply Little's law.
    """
    arrival, service = draw.number(2, 9), draw.number(1, 5)
    servers = draw.pick([2, 3])
    room = servers + draw.pick([1, 2]) + roomier
    require(service <= arrival <= 2 * servers * service)
    busy = np.minimum(np.arange(1, room + 1), servers)
    law = [sp.Rational(arrival**i, service**i * math.prod(busy[:i].tolist())) for i in range(room + 1)]
    # The check averages the stay of a customer over the states that customers find.
    rates = np.diag([arrival] * room, 1) + np.diag(busy * service, -1)
    found = linalg.null_space((rates - np.diag(rates.sum(axis=1))).T)[:, 0]
    stays = np.maximum(np.arange(1, room + 1) / servers, 1) / service
    numeric = stays @ found[:-1] / (found.sum() if everyone else found[:-1].sum())
    require(numeric * service > 1 + 1e-9)  # A stay shorter than one service would rule this option out.
    zh = "全体到达顾客的平均逗留时间（未能进入者按 0 计）" if everyone else "进入系统的顾客的平均逗留时间"
    return Problem(
        f"An M/M/{servers} queue has room for {room} customers, including those in service, and turns away "
        f"any who find it full. Customers arrive at rate {arrival}, and each server works at rate {service}. "
        "In the steady state, find the mean time in the system of "
        f"{'an arriving customer, counting 0 for one turned away' if everyone else 'a customer who enters'}.",
        f"某 M/M/{servers} 排队系统的容量为 {room}（含正在接受服务的顾客），系统满员时到达的顾客即离去。"
        f"设顾客的到达率为 {arrival}，每个服务台的服务率为 {service}，求稳态下{zh}。",
        sum(i * share for i, share in enumerate(law)) / (arrival * sum(law if everyone else law[:-1])),
        numeric,
    )


@template("much", parts.NORMALISED, parts.OFF_BY_ONE)
def doomed_family(draw: Draw, joint: bool, ancestor: bool) -> Problem:
    """Write the generating function, factor the cubic, solve for the chance of extinction, condition the
    offspring law on it, find its mean, and sum over the generations.
    """
    counts = none, one, two, three = [draw.number(1, 7) for _ in range(4)]
    law = [sp.Rational(count, sum(counts)) for count in counts]
    require(20 * (two + 2 * three - none) > sum(counts))
    root = sp.sqrt((two + three) ** 2 + 4 * none * three)
    q = (root - two - three) / (2 * three)
    # This is 1/(1 - f'(q)) for the generating function f, with no root left in the denominator.
    size = sum(counts) * (1 + (two + 3 * three) / root) / (2 * (two + 2 * three - none)) - int(not ancestor)
    # The check iterates the equation g = z·f(g) of the size's generating function, near z = 1.
    g, z = 0j, 1 + 1e-20j
    for _ in range(1000):
        g = z * (none + g * (one + g * (two + g * three))) / sum(counts)
    numeric = (g.imag / 1e-20 - (0 if ancestor else g.real)) / (1 if joint else g.real)
    require(numeric > 1)  # Otherwise a count that includes the ancestor would rule this option out.
    listed = ", ".join(map(str, law))
    en = "Y equals T if the process dies out, and is zero otherwise. Find E(Y)"
    zh = "若过程最终灭绝，令 Y = T，否则令 Y 为零，求 E(Y)"
    return Problem(
        f"A branching process starts from one ancestor. Each individual has 0, 1, 2, 3 children with "
        f"probabilities {listed}. T is the number of individuals in all generations, "
        f"{'including' if ancestor else 'excluding'} the ancestor. "
        f"{en if joint else 'Given that the process dies out, find the expectation of T'}.",
        f"设分支过程从一个祖先开始，每个个体产生 0, 1, 2, 3 个后代的概率分别为 {listed}，"
        f"T 为各代个体的总数（{'含' if ancestor else '不含'}祖先）。"
        f"{zh if joint else '求在过程最终灭绝的条件下 T 的条件期望'}。",
        sp.expand(size * q if joint else size),
        numeric,
    )


TOPICS = {
    "calculus": (double_pole, least_action, poisson_annulus, fredholm_equation),
    "linear algebra": (defective_root, shortest_solution, best_approximation, lyapunov_cost),
    "probability": (conditioned_walk, brownian_integral, lossy_queue, doomed_family),
}
