"""The figures agree with SciPy and statsmodels, and the intervals cover what they claim."""

from random import Random
from statistics import fmean

import numpy as np
import pytest
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from gptmagic.evals import statistics
from gptmagic.evals.statistics import differences, estimate, estimate_difference, holm, p_value

GRADES = np.random.default_rng(1).beta(4, 2, (2, 40)).round(2).tolist()
GAPS = differences(*(dict(enumerate(grades)) for grades in GRADES))


def resampled(*samples, statistic=np.mean):
    found = stats.bootstrap(samples, statistic, paired=True, method="percentile", rng=1)
    mean, size = statistic(*map(np.array, samples), axis=0), len(samples[0])
    widening = stats.t.ppf(0.975, size - 1) / stats.norm.ppf(0.975) * np.sqrt(size / (size - 1))
    return pytest.approx(mean + (found.confidence_interval - mean) * widening, abs=0.005)


@pytest.mark.parametrize(("right", "rows"), [(0, 1), (0, 10), (7, 10), (31, 40), (1000, 1000)])
@pytest.mark.parametrize("repeat", [1, 5])
def test_right_or_wrong_has_wilsons_interval_which_equal_repeats_leave_alone(right, rows, repeat):
    found = estimate([[row < right] * repeat for row in range(rows)])
    assert found == pytest.approx((right / rows, *proportion_confint(right, rows, method="wilson")))


def test_repeats_that_differ_count_as_far_as_the_clustered_variance_allows():
    rows = [[n < right for n in range(3)] for right in [3] * 18 + [2] * 8 + [1] * 5 + [0] * 9]
    padded = np.ravel([*rows, [0.0] * 3, [1.0] * 3])
    clusters = {"groups": np.repeat(range(42), 3), "use_correction": False}
    fit = OLS(padded, np.ones(126)).fit(cov_type="cluster", cov_kwds=clusters)
    share, size = np.mean(rows), padded.var() / fit.bse[0] ** 2 * 40 / 42
    assert 40 < size < 120
    wanted = proportion_confint(share * size, size, method="wilson")
    assert estimate(rows) == pytest.approx((share, *wanted))


def test_other_scores_have_a_bootstrap_of_rows_in_any_order():
    found = estimate([[grade] for grade in GRADES[0]])
    assert found[1:] == resampled(GRADES[0])
    assert estimate([[grade] for grade in GRADES[0][:12]])[1:] == resampled(GRADES[0][:12])
    assert estimate([[grade] * 4 for grade in reversed(GRADES[0])]) == found


@pytest.mark.parametrize("scores", [[0.7] * 40, [0.7, 0.71]])
def test_equal_or_few_scores_claim_no_certainty(scores):
    _, low, high = estimate([[score] for score in scores])
    assert high - low > 0.2


@pytest.mark.parametrize(("ahead", "behind"), [(0, 0), (4, 0), (6, 0), (12, 3), (9, 9), (2, 30)])
def test_a_difference_in_right_or_wrong(ahead, behind):
    gaps = [1] * ahead + [-1] * behind + [0] * (40 - ahead - behind)
    assert p_value(gaps) == pytest.approx(mcnemar([[0, ahead], [behind, 0]], exact=True).pvalue)
    padded = DescrStatsW([*gaps, 1, -1])
    wanted = stats.norm.interval(0.95, padded.mean, padded.std / np.sqrt(42))
    assert estimate_difference(gaps) == pytest.approx(((ahead - behind) / 40, *wanted))


def test_a_difference_in_other_scores():
    def difference(first, second, axis):
        return np.mean(first - second, axis)

    assert estimate_difference(GAPS)[1:] == resampled(*GRADES, statistic=difference)
    for gaps, tolerance in [(GAPS[:10], 1e-9), (GAPS, 0.03)]:
        test = stats.permutation_test([gaps], np.mean, permutation_type="samples", rng=1)
        assert p_value(gaps) == pytest.approx(test.pvalue, abs=tolerance)


def test_many_pairs_are_held_to_a_higher_bar():
    p_values = [0.04, 0.001, 0.6, 0.03, 0.03, 0.9]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize(("is_graded", "repeat"), [(False, 1), (False, 5), (True, 3)])
def test_intervals_cover_the_truth_about_95_times_in_100(is_graded, repeat, monkeypatch):
    """Rows differ in difficulty, so to count repeats as rows would cover too little."""
    monkeypatch.setattr(statistics, "_RESAMPLES", 400)
    random, scores, gaps = Random(1), [], []

    def samples(chance):
        if is_graded:
            return [chance * random.uniform(0.5, 1) for _ in range(repeat)]
        return [random.random() < chance for _ in range(repeat)]

    truth = 0.7 * (0.75 if is_graded else 1)
    for _ in range(300):
        chances = [random.betavariate(0.7, 0.3) for _ in range(40)]
        first, second = ([samples(c * skill) for c in chances] for skill in (1, 0.8))
        _, low, high = estimate(first)
        scores.append(low <= truth <= high)
        means = (dict(enumerate(map(fmean, rows))) for rows in (first, second))
        _, low, high = estimate_difference(differences(*means))
        gaps.append(low <= truth * 0.2 <= high)
    assert (fmean(scores), fmean(gaps)) == pytest.approx((0.95, 0.95), abs=0.035)
