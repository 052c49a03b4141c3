"""95% intervals and paired tests for scores from 0 to 1.

The row is always the unit: each is given as the scores of its repeats. Whatever is random has a
fixed seed and sorted input, so that equal scores give equal figures in any order.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from operator import mul
from random import Random
from statistics import NormalDist, fmean, quantiles
from typing import NamedTuple, TypeVar

Row = Sequence[float]
Key = TypeVar("Key")
Confusion = Mapping[tuple[str, str], float]  # how often each (expected, answered) pair came up

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_RESAMPLES = 2_000
_FEWEST_TO_RESAMPLE = 5
_DIGITS = 12  # beyond them, sums of the same scores differ by their order


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


class LabelScores(NamedTuple):
    n: float  # how often the label was expected
    precision: float
    recall: float
    f1: float


def estimate(rows: Sequence[Row]) -> Estimate:
    """The mean of the rows' means: with Wilson's interval for right or wrong, else a bootstrap."""
    means = list(map(fmean, rows))
    if not means:
        return Estimate(math.nan, math.nan, math.nan)
    if all(map(_is_right_or_wrong, rows)):
        return _wilson(fmean(means), _effective_size(means, sum(map(len, rows))))
    # No score varies more than right or wrong does, so Wilson's interval is the cautious one.
    return _bootstrap(means, 0.0) if _can_resample(means) else _wilson(fmean(means), len(means))


def differences(first: Mapping[Key, float], second: Mapping[Key, float]) -> list[float]:
    """By how much `first` is ahead on each row that both have. Each maps a row to its mean."""
    return [round(mean - second[row], _DIGITS) for row, mean in first.items() if row in second]


def estimate_difference(gaps: Sequence[float]) -> Estimate:
    """The mean of the rows' `gaps`, with Bonett and Price's interval or else a bootstrap."""
    if not _is_right_or_wrong(map(abs, gaps)) and _can_resample(gaps):
        return _bootstrap(gaps, -1.0)
    padded = [*gaps, -1, 1]  # one more row for each side
    centre, margin = fmean(padded), _Z * math.sqrt(_variance(padded) / len(padded))
    return Estimate(fmean(gaps), max(centre - margin, -1.0), min(centre + margin, 1.0))


def p_value(gaps: Sequence[float]) -> float:
    """How often the sum of the `gaps` would be as far from 0 if each had its sign by chance.

    For right or wrong, this is McNemar's exact test.
    """
    sizes = sorted(abs(gap) for gap in gaps if gap)
    count = len(sizes)
    if len(set(sizes)) <= 1:
        fewer = min(sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps))
        return min(2 * sum(math.comb(count, k) for k in range(fewer + 1)) / (1 << count), 1.0)
    random, seen = Random(0), abs(math.fsum(gaps)) - 1e-9

    def is_as_far(signs: Iterable[int]) -> bool:
        return bool(abs(sum(map(mul, signs, sizes))) >= seen)

    if 2**count <= _RESAMPLES:
        return fmean(map(is_as_far, product((-1, 1), repeat=count)))
    drawn = (random.choices((-1, 1), k=count) for _ in range(_RESAMPLES))
    return (1 + sum(map(is_as_far, drawn))) / (1 + _RESAMPLES)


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


def _wilson(share: float, size: float) -> Estimate:
    pull = _Z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, centre - margin if share else 0.0, centre + margin if share < 1 else 1.0)


def _effective_size(means: Sequence[float], runs: int) -> float:
    """How many independent runs would be as precise: the rows if repeats agree, at most `runs`."""
    padded = [*means, 0, 1]  # a sample may well lack the rows that are always wrong, or right
    share = fmean(padded)
    return min(len(means) * share * (1 - share) / _variance(padded), runs)


def _bootstrap(values: Sequence[float], lowest: float) -> Estimate:
    """The percentile interval, widened as Student's is, since it covers too little on few rows."""
    random, ordered, size = Random(0), sorted(values), len(values)
    means = [math.fsum(random.choices(ordered, k=size)) / size for _ in range(_RESAMPLES)]
    low, *_, high = quantiles(means, n=round(2 / ALPHA), method="inclusive")
    mean, freedom = fmean(values), size - 1
    # Student's t over the normal z, by the series of Abramowitz and Stegun, 26.7.5.
    ratio = 1 + (_Z**2 + 1) / (4 * freedom) + (5 * _Z**4 + 16 * _Z**2 + 3) / (96 * freedom**2)
    low, high = (mean + (end - mean) * ratio * math.sqrt(size / freedom) for end in (low, high))
    return Estimate(mean, max(low, lowest), min(high, 1.0))


def _can_resample(values: Sequence[float]) -> bool:
    """Resampling equal values, or very few, would claim a certainty that they do not give."""
    return len(values) >= _FEWEST_TO_RESAMPLE and len({round(v, _DIGITS) for v in values}) > 1


def _is_right_or_wrong(scores: Iterable[float]) -> bool:
    return set(scores) <= {0, 1}


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return fmean((value - mean) ** 2 for value in values)
