"""Probability templates of level 1, checked with scipy's distributions or by listing the outcomes."""

import itertools

import numpy as np
import sympy as sp
from scipy import stats

from mathprobe.problems.templates import parts
from mathprobe.problems.templates.parts import Draw, Problem, flip, template


@template("none", parts.CONDITION, parts.COMPLEMENT)
def memoryless_wait(draw: Draw, further: bool, within: bool) -> Problem:
    mean, waited = draw.number(2, 6), draw.number(1, 5)
    t = waited + draw.number(1, 5)
    # P(X - s > t | X > s) is the unconditional P(X > t).
    end = t + waited if further else t
    asked = f"P({f'X - {waited}' if further else 'X'} {'≤' if within else '>'} {t} | X > {waited})"
    exact = sp.exp(-sp.Rational(end - waited, mean))
    numeric = stats.expon.sf(end, scale=mean) / stats.expon.sf(waited, scale=mean)
    return Problem(
        f"X is exponentially distributed with mean {mean}. Find {asked}.",
        f"设 X 服从均值为 {mean} 的指数分布，求 {asked}。",
        1 - exact if within else exact,
        1 - numeric if within else numeric,
    )


@template("none", parts.POWER, parts.QUANTITY)
def scaled_spread(draw: Draw, copies: bool, deviation: bool) -> Problem:
    k, variance, b = draw.pick([2, 3, 4, 5]), draw.number(2, 9), draw.number(1, 9)
    exact = sp.Integer(variance * (k if copies else k**2))
    values = [-(variance**0.5), variance**0.5]
    totals = (
        [sum(outcome) for outcome in itertools.product(values, repeat=k)]
        if copies
        else np.multiply(k, values)
    )
    if copies:
        en = f"Y is {b} plus the sum of {k} independent random variables, each with variance {variance}."
        zh = f"设 {k} 个随机变量相互独立，方差均为 {variance}，Y 为它们的和再加 {b}"
    else:
        en = f"X has variance {variance}, and Y = {k}X + {b}."
        zh = f"设 X 的方差为 {variance}，Y = {k}X + {b}"
    return Problem(
        f"{en} Find the {'standard deviation' if deviation else 'variance'} of Y.",
        f"{zh}，求 Y 的{'标准差' if deviation else '方差'}。",
        sp.sqrt(exact) if deviation else exact,
        float((np.std if deviation else np.var)(np.add(totals, b))),
    )


@template("none", parts.OFF_BY_ONE, parts.ROLES)
def expected_draws(draw: Draw, before: bool, for_blue: bool) -> Problem:
    red, blue = draw.number(2, 9), draw.number(2, 9)
    wanted, en, zh = (blue, "blue", "蓝") if for_blue else (red, "red", "红")
    return Problem(
        f"A bag holds {red} red and {blue} blue balls. Balls are drawn at random with replacement until a "
        f"{en} one appears. Find the expected number of draws, {'not ' if before else ''}counting the last.",
        f"袋中有 {red} 个红球和 {blue} 个蓝球，有放回地逐个随机取球，直到取出{zh}球为止。"
        f"求取球次数（{'不含' if before else '含'}最后一次）的数学期望。",
        sp.Rational(red + blue, wanted) - int(before),
        stats.nbinom.mean(1, wanted / (red + blue), loc=0 if before else 1),
    )


@template("some", parts.DEPENDENCE, parts.COMPLEMENT)
def two_draws(draw: Draw, replaced: bool, any_blue: bool) -> Problem:
    red, blue = draw.number(2, 9), draw.number(2, 9)
    gone = 0 if replaced else 1
    exact = sp.Rational(red, red + blue) * sp.Rational(red - gone, red + blue - gone)
    reds = (
        stats.binom.pmf(2, 2, red / (red + blue)) if replaced else stats.hypergeom.pmf(2, red + blue, red, 2)
    )
    return Problem(
        f"A bag holds {red} red and {blue} blue balls. Two are drawn at random, "
        f"{'with' if replaced else 'without'} replacement. "
        f"Find the probability that {'at least one is blue' if any_blue else 'both are red'}.",
        f"袋中有 {red} 个红球和 {blue} 个蓝球，{'有放回' if replaced else '不放回'}地随机取两次，每次一个。"
        f"求{'至少取到一个蓝球' if any_blue else '两次都取到红球'}的概率。",
        1 - exact if any_blue else exact,
        1 - reds if any_blue else reds,
    )


@template("some", parts.DEPENDENCE, parts.COMPLEMENT)
def union(draw: Draw, independent: bool, neither: bool) -> Problem:
    only_a, only_b, rest = draw.number(1, 5), draw.number(1, 5), draw.number(1, 5)
    p, q = (sp.Rational(share, only_a + only_b + rest) for share in (only_a, only_b))
    exact = p + q - (p * q if independent else 0)
    outcomes = [True] * only_a + [False] * (only_b + rest), [False] * (only_a + rest) + [True] * only_b
    pairs = itertools.product(*outcomes) if independent else zip(*outcomes, strict=True)
    return Problem(
        f"Events A and B are {'independent' if independent else 'mutually exclusive'}, with P(A) = {p} and "
        f"P(B) = {q}. Find the probability that {'neither' if neither else 'at least one'} of them occurs.",
        f"设事件 A 与 B {'相互独立' if independent else '互斥'}，P(A) = {p}，P(B) = {q}，"
        f"求 A、B {'都不发生' if neither else '至少有一个发生'}的概率。",
        1 - exact if neither else exact,
        float(np.mean([any(pair) != neither for pair in pairs])),
    )


@template("some", parts.CONDITION, parts.COMPLEMENT)
def conditional_count(draw: Draw, anyone: bool, failed: bool) -> Problem:
    counts = [draw.number(2, 15) for _ in range(4)]
    a, b, c, d = counts
    exact = sp.Rational(a + c, a + b + c + d) if anyone else sp.Rational(a, a + b)
    passed, morning = (
        np.repeat([True, False, True, False], counts),
        np.repeat([True, True, False, False], counts),
    )
    return Problem(
        f"In the morning class {a} students passed and {b} failed; in the evening class {c} passed and {d} "
        f"failed. One of all these students is picked at random. "
        f"{'Find' if anyone else 'Given that the student is in the morning class, find'} the probability "
        f"that the student {'failed' if failed else 'passed'}.",
        f"早班有 {a} 人及格、{b} 人不及格，晚班有 {c} 人及格、{d} 人不及格。从全体学生中随机选一人，"
        f"{'' if anyone else '已知此人来自早班，'}求此人{'不及格' if failed else '及格'}的概率。",
        1 - exact if failed else exact,
        float(np.mean(passed[morning | anyone] != failed)),
    )


@template("some", parts.OFF_BY_ONE, parts.COMPLEMENT)
def poisson_tail(draw: Draw, inclusive: bool, upper: bool) -> Problem:
    mean, k = sp.Rational(draw.number(1, 7), draw.number(1, 3)), draw.pick([1, 2, 3])
    last = k if inclusive else k - 1
    exact = sp.exp(-mean) * sum(mean**i / sp.factorial(i) for i in range(last + 1))
    relation = (">" if inclusive else "≥") if upper else ("≤" if inclusive else "<")
    return Problem(
        f"X has a Poisson distribution with mean {mean}. Find P(X {relation} {k}).",
        f"设 X 服从均值为 {mean} 的泊松分布，求 P(X {relation} {k})。",
        1 - exact if upper else exact,
        (stats.poisson.sf if upper else stats.poisson.cdf)(last, float(mean)),
    )


@template("much", parts.BASE_RATE, parts.COMPLEMENT)
def bayes_boxes(draw: Draw, exchanged: bool, second: bool) -> Problem:
    (r1, b1), (r2, b2) = boxes = [(draw.number(1, 7), draw.number(1, 7)) for _ in range(2)]
    faces, asked = draw.pick([1, 2, 4, 5]), int(second)
    # A die picks the box; the sibling gives each box the other's chance.
    faces = 6 - faces if exchanged else faces
    joint = [sp.Rational(faces * r1, r1 + b1), sp.Rational((6 - faces) * r2, r2 + b2)]
    picked = [int(face > faces) for face in range(1, 7)]
    weights = [boxes[box][0] / sum(boxes[box]) for box in picked]
    return Problem(
        f"Box 1 holds {r1} red and {b1} blue balls; box 2 holds {r2} red and {b2} blue. A fair die is "
        f"rolled: box 1 is used if it shows at most {faces}, and box 2 otherwise. A ball drawn at random "
        f"from that box is red. Find the probability that it came from box {asked + 1}.",
        f"1 号盒中有 {r1} 个红球和 {b1} 个蓝球，2 号盒中有 {r2} 个红球和 {b2} 个蓝球。掷一枚均匀的骰子，"
        f"点数不超过 {faces} 时选 1 号盒，否则选 2 号盒，再从所选盒中随机取一球。已知取到红球，"
        f"求它来自 {asked + 1} 号盒的概率。",
        joint[asked] / sum(joint),
        float(np.average(np.equal(picked, asked), weights=weights)),
    )


@template("much", parts.OFF_BY_ONE, parts.ROLES)
def binomial_tail(draw: Draw, strictly: bool, failures: bool) -> Problem:
    trials, k, wins = draw.pick([4, 5]), draw.pick([2, 3]), draw.number(1, 3)
    p = sp.Rational(wins, wins + draw.number(1, 3))
    chance, first = 1 - p if failures else p, k + int(strictly)
    return Problem(
        f"Each of {trials} independent trials succeeds with probability {p}. Find the probability of "
        f"{'more than' if strictly else 'at least'} {k} {'failures' if failures else 'successes'}.",
        f"进行 {trials} 次独立试验，每次成功的概率为 {p}，"
        f"求{'失败' if failures else '成功'}次数{'多于' if strictly else '不少于'} {k} 次的概率。",
        sum(
            sp.binomial(trials, i) * chance**i * (1 - chance) ** (trials - i)
            for i in range(first, trials + 1)
        ),
        stats.binom.sf(first - 1, trials, float(chance)),
    )


@template("much", parts.TERM, parts.SIGN)
def covariance(draw: Draw, raw: bool, negative: bool) -> Problem:
    xs, ys = draw.matrix(2, 4, 5)
    xs, ys = [abs(value) + i for i, value in enumerate(sorted(xs, key=abs))], [flip(y, negative) for y in ys]
    points, asked = ", ".join(map(str, zip(xs, ys, strict=True))), "E(XY)" if raw else "Cov(X, Y)"
    product = sp.Matrix(xs).dot(sp.Matrix(ys)) / 4
    return Problem(
        f"(X, Y) is equally likely to be each of {points}. Find {asked}.",
        f"设 (X, Y) 等可能地取 {points} 这四个点，求 {asked}。",
        product if raw else product - sp.Rational(sum(xs), 4) * sp.Rational(sum(ys), 4),
        float(np.mean(np.multiply(xs, ys)) if raw else np.cov(xs, ys, bias=True)[0, 1]),
    )


TEMPLATES = (
    conditional_count,
    bayes_boxes,
    memoryless_wait,
    two_draws,
    binomial_tail,
    scaled_spread,
    union,
    covariance,
    expected_draws,
    poisson_tail,
)
