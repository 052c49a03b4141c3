"""95% intervals and paired tests for scores from 0 to 1, and figures by label.

The row is always the unit. Intervals and tests are Gaffke's, for the mean of bounded values: add
one row with the worst possible value, since a sample may well lack such rows, and weigh all rows
by independent exponential draws. For right or wrong, that gives Clopper and Pearson's interval and
McNemar's exact test. Nothing is drawn here, so equal scores give equal figures in any order.
"""

import math
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import mul
from statistics import NormalDist, fmean
from typing import NamedTuple, TypeVar

Row = Sequence[float]  # the scores of its repeats
Key = TypeVar("Key")
Confusion = Mapping[tuple[str, str], float]  # how often each (expected, answered) pair came up

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_NOISE = 1e-12  # means that are closer differ only by rounding
_WHOLE_GAPS = frozenset({-1, 0, 1})
_BAND_EDGES = (-0.6, -0.3, -0.1, 0.0, 0.1, 0.3, 0.6)
_BISECTIONS = 24


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


class LabelScores(NamedTuple):
    n: float  # how often the label was expected
    precision: float
    recall: float
    f1: float


class _Gamma(NamedTuple):
    """A gamma distribution, which is mirrored if its `scale` is negative."""

    shape: float
    scale: float


def estimate(rows: Sequence[Row]) -> Estimate:
    """The mean of the rows' means, with its interval."""
    return _estimate(list(map(fmean, rows)), lowest=0.0)


def differences(first: Mapping[Key, float], second: Mapping[Key, float]) -> list[float]:
    """By how much `first` is ahead on each row that both have. Each maps a row to its mean."""
    return [
        gap if abs(gap := mean - second[row]) > _NOISE else 0.0
        for row, mean in first.items()
        if row in second
    ]


def estimate_difference(gaps: Sequence[float]) -> Estimate:
    """The mean of the rows' `gaps`, with its interval."""
    return _estimate(gaps, lowest=-1.0)


def p_value(gaps: Sequence[float]) -> float:
    """The two-sided test that the true mean of the `gaps` is 0, however skewed they are."""
    if _WHOLE_GAPS.issuperset(gaps):
        one_sided = _fair_coin_tail(*sorted([gaps.count(1), gaps.count(-1)]))
    else:
        bands = list(_bands(sorted(gaps)))
        sign = math.copysign(1, sum(shape * scale for shape, scale in bands))
        leads = [_Gamma(shape, sign * scale) for shape, scale in bands]
        one_sided = _chance_below_zero([*leads, _Gamma(1, -1)])
    return min(2 * one_sided, 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """`p_values` raised by Holm's method, since one of many tests soon passes by chance."""
    adjusted, highest = list(p_values), 0.0
    for rank, position in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[position] * (len(p_values) - rank))
        adjusted[position] = min(highest, 1.0)
    return adjusted


def kappa(pairs: Confusion) -> float:
    """Cohen's kappa. It is NaN if fewer than two labels came up."""
    expected, answered = _margins(pairs)
    total = math.fsum(pairs.values())
    missed = math.fsum(count for (one, other), count in pairs.items() if one != other)
    by_chance = math.fsum(count * (total - answered[label]) for label, count in expected.items())
    return 1 - missed * total / by_chance if len(expected | answered) > 1 else math.nan


def by_label(pairs: Confusion) -> dict[str, LabelScores]:
    """The scores of each label that was expected or answered, in order. 0 of 0 counts as 0."""
    expected, answered = _margins(pairs)
    scores = {}
    for label in sorted(expected | answered):
        right, wanted, given = pairs.get((label, label), 0), expected[label], answered[label]
        precision, recall = (right / given, right / wanted) if right else (0.0, 0.0)
        scores[label] = LabelScores(wanted, precision, recall, 2 * right / (wanted + given))
    return scores


def _margins(pairs: Confusion) -> tuple[dict[str, float], dict[str, float]]:
    """How often each label that came up was expected, and how often it was answered."""
    seen = {pair: count for pair, count in pairs.items() if count}
    expected: dict[str, float] = {label: 0 for pair in seen for label in pair}
    answered = dict(expected)
    for (wanted, given), count in seen.items():
        expected[wanted] += count
        answered[given] += count
    return expected, answered


def _estimate(values: Sequence[float], lowest: float) -> Estimate:
    if not values:
        return Estimate(math.nan, math.nan, math.nan)
    squares = list(map(mul, values, values))
    sums = math.fsum(values), math.fsum(squares), math.fsum(map(mul, squares, values))
    mean = sums[0] / len(values)
    low, high = _bound(sums, len(values), lowest, -_Z), _bound(sums, len(values), 1.0, _Z)
    return Estimate(mean, min(max(low, lowest), mean), max(min(high, 1.0), mean))


def _bound(power_sums: Sequence[float], rows: int, extreme: float, z: float) -> float:
    """The quantile at `z` of the randomly weighted mean of the rows and of one `extreme` row.

    Its first three moments are exact. Wilson and Hilferty's cube turns them into the quantile.
    """
    size = rows + 1
    mean, square, cube = ((total + extreme**n) / size for n, total in enumerate(power_sums, 1))
    variance = (square - mean**2) / (size + 1)
    if variance < _NOISE**2:
        return extreme
    third = 2 * (cube - 3 * mean * square + 2 * mean**3) / ((size + 1) * (size + 2))
    skew = min(max(third / variance / math.sqrt(variance), -2.0), 2.0)  # only rounding passes 2
    shifted = z - skew / 6
    step = skew * shifted / 6
    return mean + math.sqrt(variance) * shifted * (1 + step + step**2 / 3)


def _fair_coin_tail(fewer: int, more: int) -> float:
    """The chance of at most `fewer` heads in `fewer + more` tosses."""
    tosses = fewer + more
    chance, total = math.comb(tosses, fewer) / (1 << tosses), 0.0
    for heads in range(fewer, -1, -1):
        total += chance
        chance *= heads / (tosses - heads + 1)
    return total


def _bands(ordered: Sequence[float]) -> Iterator[_Gamma]:
    """The randomly weighted sum of each band of like gaps, so that no later step visits each."""
    cuts = [0, *(bisect(ordered, edge) for edge in _BAND_EDGES), len(ordered)]
    for start, stop in pairwise(cuts):
        band = ordered[start:stop]
        if abs(total := sum(band)) > _NOISE:
            scale = math.hypot(*band) ** 2 / total
            yield _Gamma(total / scale, scale)


def _chance_below_zero(terms: Sequence[_Gamma]) -> float:
    """The chance that the sum of `terms` is below zero, by Barndorff-Nielsen's saddlepoint.

    The lowest scale among the terms is -1. A sum whose mean is hardly above 0, if at all, gets
    one half.
    """
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        tilt = (low + high) / 2
        tilted_mean = sum([shape * scale / (1 + tilt * scale) for shape, scale in terms])
        low, high = (tilt, high) if tilted_mean > 0 else (low, tilt)
    deviance = 2 * sum(shape * math.log1p(tilt * scale) for shape, scale in terms)
    if deviance < 0.001:  # the formula is 0 over 0 at the mean
        return 0.5
    variance = sum(shape * (scale / (1 + tilt * scale)) ** 2 for shape, scale in terms)
    root = math.sqrt(deviance)
    z = root + math.log(tilt * math.sqrt(variance) / root) / root
    return math.erfc(z / math.sqrt(2)) / 2
