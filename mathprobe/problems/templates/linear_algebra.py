"""Linear algebra templates of level 1, checked in floating point with numpy."""

import math

import numpy as np
import sympy as sp

from mathprobe.problems.templates import parts
from mathprobe.problems.templates.parts import Draw, Problem, flip, show, template


@template("none", parts.SIGN, parts.ORDER)
def determinant_2(draw: Draw, plus: bool, backwards: bool) -> Problem:
    rows = draw.matrix(2, 2, 7)
    rows[0][1] = flip(rows[0][1], plus)
    return _determinant(rows[::-1] if backwards else rows)


@template("none", parts.EXTREME, parts.SIGN)
def symmetric_eigenvalue(draw: Draw, largest: bool, negative: bool) -> Problem:
    a, b = flip(draw.number(1, 9), negative), draw.signed(9)
    rows = [[a, b], [b, a]]
    return Problem(
        f"Find the {'largest' if largest else 'smallest'} eigenvalue of the matrix {rows}.",
        f"求矩阵 {rows} 的{'最大' if largest else '最小'}特征值。",
        (max if largest else min)(sp.roots(sp.Matrix(rows).charpoly())),
        np.linalg.eigvalsh(rows)[-1 if largest else 0],
    )


@template("none", parts.POWER, parts.RECIPROCAL)
def scaled_determinant(draw: Draw, every_row: bool, inverse: bool) -> Problem:
    size, k, d = draw.pick([2, 3, 4]), draw.pick([2, 3]), draw.signed(9)
    scaled = np.diag([d] + [1.0] * (size - 1))
    scaled[: size if every_row else 1] *= k
    asked = "det(B⁻¹)" if inverse else "det(B)"
    return Problem(
        f"A is a {size}×{size} matrix with det(A) = {d}. B is A with "
        f"{'every entry' if every_row else 'its first row'} multiplied by {k}. Find {asked}.",
        f"设 A 为 {size} 阶方阵，det(A) = {d}。将 A 的{'每个元素' if every_row else '第一行'}"
        f"乘以 {k} 得到 B，求 {asked}。",
        sp.Integer(d * k ** (size if every_row else 1)) ** flip(1, inverse),
        np.linalg.det(np.linalg.inv(scaled) if inverse else scaled),
    )


@template("some", parts.QUANTITY, parts.SIGN)
def shifted_spectrum(draw: Draw, trace: bool, minus: bool) -> Problem:
    values, k = sorted(draw.signed(6) for _ in range(3)), draw.pick([2, 3, 4])
    shifted = [sp.Integer(value + flip(k, minus)) for value in values]
    matrix = np.diag(values) + np.eye(3, k=1) + flip(k, minus) * np.eye(3)
    listed, asked = ", ".join(map(str, values)), f"A {'-' if minus else '+'} {k}I"
    return Problem(
        f"A 3×3 matrix A has eigenvalues {listed}. Find the {'trace' if trace else 'determinant'} of "
        f"{asked}, where I is the identity matrix.",
        f"设 3 阶方阵 A 的特征值为 {listed}，I 为单位矩阵，求 {asked} 的{'迹' if trace else '行列式'}。",
        sp.Add(*shifted) if trace else sp.Mul(*shifted),
        np.trace(matrix) if trace else np.linalg.det(matrix),
    )


@template("some", parts.ORDER, parts.TRANSPOSE)
def product_entry(draw: Draw, backwards: bool, below: bool) -> Problem:
    a, b = draw.matrix(2, 2, 6), draw.matrix(2, 2, 6)
    name, left, right = ("BA", b, a) if backwards else ("AB", a, b)
    i, j = (1, 0) if below else (0, 1)
    return Problem(
        f"Let A = {a} and B = {b}, written row by row. "
        f"Find the entry in row {i + 1}, column {j + 1} of {name}.",
        f"设 A = {a}，B = {b}（均按行给出），求 {name} 第 {i + 1} 行第 {j + 1} 列的元素。",
        (sp.Matrix(left) * sp.Matrix(right))[i, j],
        np.matmul(left, right)[i, j],
    )


@template("some", parts.FACTOR, parts.TRANSPOSE)
def inverse_entry(draw: Draw, adjugate: bool, below: bool) -> Problem:
    rows = _invertible(draw, size=2, high=6, largest_determinant=40)
    i, j = (1, 0) if below else (0, 1)
    return Problem(
        f"Let A = {rows}, written row by row. Find the entry in row {i + 1}, column {j + 1} of the "
        f"{'adjugate' if adjugate else 'inverse'} of A.",
        f"设 A = {rows}（按行给出），求 A 的{'伴随矩阵' if adjugate else '逆矩阵'}"
        f"第 {i + 1} 行第 {j + 1} 列的元素。",
        (sp.Matrix(rows).adjugate() if adjugate else sp.Matrix(rows).inv())[i, j],
        np.linalg.inv(rows)[i, j] * (np.linalg.det(rows) if adjugate else 1),
    )


@template("some", parts.POWER, parts.ROLES)
def projection(draw: Draw, scalar: bool, swapped: bool) -> Problem:
    u, v = map(tuple, draw.matrix(2, 3, 4))
    (name, source), (onto, target) = [("v", v), ("u", u)] if swapped else [("u", u), ("v", v)]
    dot, length = sp.Matrix(source).dot(sp.Matrix(target)), sp.Matrix(target).norm()
    [multiple] = np.linalg.lstsq(np.transpose([target]), source)[0]
    if scalar:
        return Problem(
            f"Let u = {u} and v = {v}. Find the signed scalar projection of {name} onto {onto}.",
            f"设 u = {u}，v = {v}，求 {name} 在 {onto} 方向上的数量投影（带符号）。",
            dot / length,
            multiple * math.hypot(*target),
        )
    return Problem(
        f"Let u = {u} and v = {v}. The orthogonal projection of {name} onto {onto} is c·{onto}. Find c.",
        f"设 u = {u}，v = {v}，{name} 在 {onto} 上的投影向量为 c·{onto}，求 c。",
        dot / length**2,
        multiple,
    )


@template("much", parts.SIGN, parts.ORDER)
def determinant_3(draw: Draw, plus: bool, backwards: bool) -> Problem:
    top, *rest = draw.matrix(3, 3, 6)
    # Along the top row: the middle cofactor's sign is missed, or every minor is taken backwards.
    top[1] = flip(top[1], plus)
    return _determinant([top, *(rest[::-1] if backwards else rest)])


@template("much", parts.ROLES, parts.SIGN)
def linear_system(draw: Draw, second: bool, negative: bool) -> Problem:
    rows, [totals] = _invertible(draw, size=3, high=3, largest_determinant=6), draw.matrix(1, 3, 9)
    totals[2] = flip(totals[2], negative)
    unknowns, i = sp.Matrix(sp.symbols("x y z")), int(second)
    sides = zip(sp.Matrix(rows) * unknowns, totals, strict=True)
    equations = "; ".join(f"{show(left)} = {right}" for left, right in sides)
    return Problem(
        f"Find {unknowns[i]}, given the equations {equations}.",
        f"已知方程组 {equations}，求 {unknowns[i]}。",
        sp.Matrix(rows).LUsolve(sp.Matrix(totals))[i],
        np.linalg.solve(rows, totals)[i],
    )


@template("much", parts.FACTOR, parts.SIGN)
def spanned_area(draw: Draw, parallelogram: bool, negative: bool) -> Problem:
    first, second = draw.matrix(2, 3, 4)
    u, v = (flip(first[0], negative), *first[1:]), tuple(second)
    sides = np.array([u, v])
    return Problem(
        f"Find the area of the {'parallelogram' if parallelogram else 'triangle'} that has the vectors "
        f"{u} and {v} as adjacent sides.",
        f"求以向量 {u} 和 {v} 为邻边的{'平行四边形' if parallelogram else '三角形'}的面积。",
        sp.Matrix(u).cross(sp.Matrix(v)).norm() / (1 if parallelogram else 2),
        np.linalg.svd(sides, compute_uv=False).prod() * (1 if parallelogram else 0.5),
    )


def _determinant(rows: list[list[int]]) -> Problem:
    return Problem(
        f"Find the determinant of the matrix {rows}.",
        f"求矩阵 {rows} 的行列式。",
        sp.Matrix(rows).det(),
        np.linalg.det(rows),
    )


def _invertible(draw: Draw, *, size: int, high: int, largest_determinant: int) -> list[list[int]]:
    while True:
        rows = draw.matrix(size, size, high)
        if 0 < abs(round(np.linalg.det(rows))) <= largest_determinant:
            return rows


TEMPLATES = (
    determinant_3,
    symmetric_eigenvalue,
    product_entry,
    linear_system,
    scaled_determinant,
    inverse_entry,
    spanned_area,
    determinant_2,
    shifted_spectrum,
    projection,
)
