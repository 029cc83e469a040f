"""Prints the coefficients of core/kernels/cpu/isa/normal.hpp. Needs mpmath.

The normal distribution's tail beyond t is exp(-t^2 / 2) / (2 D(t)), with D(t) = 1 + t + t P(t) / Q(t).
P and Q are fitted for the least relative error of D, by least squares that are reweighted towards the worst points.
"""

import mpmath as mp

mp.mp.dps = 60


def divisor(t: mp.mpf) -> mp.mpf:
    return mp.exp(-t * t / 2) / mp.erfc(t / mp.sqrt(2))


def fit(degree: int, end: float) -> tuple[list[mp.mpf], list[mp.mpf], mp.mpf]:
    """P and Q from their constant terms up, and the largest relative error from 0 to `end`."""
    count = 100
    shares = [mp.sin(mp.pi * i / (2 * count)) ** 2 * end / (end + 4) for i in range(1, count + 1)]
    points = [4 * share / (1 - share) for share in shares]
    ratios = [(divisor(t) - 1 - t) / t for t in points]
    scales = [t / divisor(t) for t in points]
    weights = [mp.mpf(1)] * count
    q = [mp.mpf(1)]
    for turn in range(12):
        rows, goals = [], []
        for t, ratio, scale, weight in zip(points, ratios, scales, weights):
            factor = scale * mp.sqrt(weight) / mp.polyval(q[::-1], t)
            powers = [factor * t**k for k in range(degree + 1)]
            rows.append(powers + [-ratio * power for power in powers[1:]])
            goals.append(factor * ratio)
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(goals)))
        p, q = solution[: degree + 1], [mp.mpf(1)] + solution[degree + 1 :]
        errors = [
            abs(mp.polyval(p[::-1], t) / mp.polyval(q[::-1], t) - ratio) * scale
            for t, ratio, scale in zip(points, ratios, scales)
        ]
        if turn >= 3:
            weights = [weight * error / max(errors) for weight, error in zip(weights, errors)]
    return p, q, max(errors)


if __name__ == "__main__":
    for name, degree, end, digits in [("float", 4, 15, 9), ("double", 10, 39, 17)]:
        p, q, error = fit(degree, end)
        print(f"{name}: relative error {mp.nstr(error, 2)}")
        for coefficients in p, q:
            print("{" + ", ".join(mp.nstr(c, digits) for c in coefficients) + "}")
