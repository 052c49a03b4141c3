"""The figures agree with other libraries, and the intervals and tests hold on few rows."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, precision_recall_fscore_support
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from gptmagic.evals.statistics import (
    ALPHA,
    by_label,
    differences,
    estimate,
    estimate_difference,
    holm,
    kappa,
    p_value,
)

GRADES = np.random.default_rng(1).beta(4, 2, (2, 40)).round(2)
SAMPLES = 1_000
# Each kind of row has a true mean, and draws such means. A run is graded, or right by that chance.
KINDS = {
    "even": (0.5, lambda random, size: np.full(size, 0.5)),
    "easy or hard": (0.7, lambda random, size: random.beta(0.7, 0.3, size)),
    "bell": (2 / 3, lambda random, size: random.beta(4, 2, size)),
    "rare failures": (0.855, lambda random, size: 0.9 * (random.random(size) > 0.05)),
    "some failures": (0.85, lambda random, size: 1.0 * (random.random(size) > 0.15)),
    "rare successes": (0.145, lambda random, size: 0.1 + 0.9 * (random.random(size) < 0.05)),
}


def scores_of(kind, is_graded, rows, repeat, random):
    means = KINDS[kind][1](random, (SAMPLES, rows, 1))
    noise = random.uniform(-1, 1, (SAMPLES, rows, repeat))
    if is_graded:
        return means + noise * np.minimum(means, 1 - means) / 2
    return 1.0 * (abs(noise) < means)


def coverage(estimates, truth):
    return np.mean([low <= truth <= high for _, low, high in estimates])


def exact_p_value(gaps):
    """A race of two chains of exponential waits: the gaps ahead, and those behind with one more."""
    ahead, behind = [gap for gap in gaps if gap > 0], [1, *(-gap for gap in gaps if gap < 0)]
    chances = [1.0] * len(behind) + [0.0]
    for lead in ahead:
        for at, lag in reversed(list(enumerate(behind))):
            chances[at] = (lag * chances[at] + lead * chances[at + 1]) / (lead + lag)
    return min(2 * chances[0], 1)


@pytest.mark.parametrize(("right", "rows"), [(0, 20), (20, 20), (7, 20), (31, 40), (999, 1000)])
@pytest.mark.parametrize("repeat", [1, 5])
def test_right_or_wrong_is_clopper_and_pearsons_which_equal_repeats_leave_alone(
    right, rows, repeat
):
    found = estimate([[row < right] * repeat for row in range(rows)])
    wanted = (right / rows, *proportion_confint(right, rows, method="beta"))
    assert found == pytest.approx(wanted, abs=0.005)


@pytest.mark.parametrize("rows", [1, 2, 5, 10, 20, 40])
def test_right_or_wrong_is_covered_at_every_true_share(rows):
    _, low, high = np.transpose([estimate([[1]] * k + [[0]] * (rows - k)) for k in range(rows + 1)])
    shares = np.linspace(0.001, 0.999, 999)[:, None]
    chances = stats.binom.pmf(range(rows + 1), rows, shares)
    assert (chances * ((low <= shares) & (shares <= high))).sum(axis=1).min() > 0.945


@pytest.mark.parametrize("scores", [GRADES[0], GRADES[0][:10], [0.7] * 20, [1] * 19 + [0.2]])
def test_graded_scores_have_the_quantiles_of_gaffkes_draws_in_any_order(scores):
    weights = np.random.default_rng(1).dirichlet([1] * (len(scores) + 1), 50_000)
    low, high = (
        np.quantile(weights @ [*scores, 0], 0.025),
        np.quantile(weights @ [*scores, 1], 0.975),
    )
    found = estimate([[score] for score in scores])
    assert found == pytest.approx((np.mean(scores), low, high), abs=0.006)
    assert estimate([[score] * 4 for score in reversed(scores)]) == found


def test_an_interval_moves_smoothly_with_a_score():
    found = np.array([estimate([[1]] * 19 + [[score]]) for score in np.linspace(0, 1, 101)])
    steps = np.diff(found, axis=0)
    assert 0 < steps[:, 1].min() <= steps.max() < 0.002
    assert (found[:, 1] < found[:, 0]).all()
    assert (found[:, 0] <= found[:, 2]).all()


@pytest.mark.parametrize("score", [0, 1e-200, 1e-9, 0.3, 1 - 1e-9, 1])
@pytest.mark.parametrize("rows", [1, 3, 1000])
def test_equal_scores_claim_no_certainty(score, rows):
    mean, low, high = estimate([[score]] * rows)
    assert 0 <= low <= mean <= high <= 1
    assert high - low > 0.9 / rows


def test_many_rows_have_about_students_interval():
    scores = np.random.default_rng(1).beta(4, 2, 2_000)
    _, low, high = estimate(scores[:, None].tolist())
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(scores), rel=0.05)


@pytest.mark.parametrize("rows", [10, 20, 40])
@pytest.mark.parametrize(("is_graded", "repeat"), [(False, 1), (False, 3), (True, 1), (True, 3)])
def test_intervals_cover_the_truth(rows, is_graded, repeat):
    random = np.random.default_rng(1)
    scores = {kind: scores_of(kind, is_graded, rows, repeat, random) for kind in KINDS}
    for kind, other in zip(KINDS, [*list(KINDS)[1:], "even"], strict=True):
        truth = KINDS[kind][0]
        assert coverage(map(estimate, scores[kind].tolist()), truth) >= 0.93
        gaps = (scores[kind] - scores[other]).mean(axis=2).tolist()
        assert coverage(map(estimate_difference, gaps), truth - KINDS[other][0]) >= 0.93


@pytest.mark.parametrize("rows", [10, 20, 40, 200])
@pytest.mark.parametrize(("usual", "rare"), [(0.02, -0.98), (0.1, -0.9), (0.3, -0.7), (0.8, -0.8)])
def test_rare_large_differences_make_no_false_claims(rows, usual, rare):
    """The true difference is 0, though most small samples are ahead on every row."""
    is_rare = np.random.default_rng(1).random((SAMPLES, rows)) < usual / (usual - rare)
    samples = np.where(is_rare, rare, usual).tolist()
    assert coverage(map(estimate_difference, samples), 0) >= 0.93
    assert np.mean([p_value(gaps) < ALPHA for gaps in samples]) <= ALPHA


def test_differences_are_of_shared_rows_and_ignore_rounding():
    assert differences({0: 1, 1: 0.1 + 0.2, 2: 1}, {1: 0.3, 0: 0.25, 3: 0}) == [0.75, 0]


@pytest.mark.parametrize(("ahead", "behind"), [(0, 0), (5, 0), (6, 0), (9, 9), (2, 30), (900, 700)])
def test_a_difference_in_right_or_wrong_has_mcnemars_exact_test(ahead, behind):
    gaps = [1.0] * ahead + [-1.0] * behind + [0.0] * 10
    assert p_value(gaps) == pytest.approx(mcnemar([[0, ahead], [behind, 0]], exact=True).pvalue)
    _, low, high = estimate_difference(gaps)
    assert (low > 0 or high < 0) == (p_value(gaps) < ALPHA)


def test_a_graded_difference_has_about_the_exact_test_far_into_its_tail():
    random, smallest = np.random.default_rng(1), 1
    for rows in [10, 20, 40, 100] * 25:
        gaps = random.normal(random.uniform(0.1, 0.4), random.uniform(0, 0.5), rows).clip(-1, 1)
        if 1e-7 < (wanted := exact_p_value(gaps)) < 0.3:
            assert p_value(gaps.tolist()) == pytest.approx(wanted, rel=0.2)
            assert p_value((-gaps[::-1]).tolist()) == pytest.approx(p_value(gaps.tolist()))
            smallest = min(smallest, wanted)
    assert smallest * 1_225 < ALPHA  # the pairs of 50 variants


def test_a_lead_of_less_than_one_row_is_no_evidence():
    assert {p_value(gaps) for gaps in ([], [0.5], [0.5, -0.5], [0.5, 0.5], [1e-13])} == {1}


def test_many_pairs_are_held_to_a_higher_bar():
    p_values = [0.04, 0.001, 0.6, 0.03, 0.03, 0.9]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("seed", range(10))
def test_figures_by_label_are_scikit_learns(seed):
    """One label is never answered, and another is never expected."""
    random = np.random.default_rng(seed)
    expected = random.choice(list("abcd"), 5 + 10 * seed).tolist()
    guesses = random.choice(list("abce"), len(expected)).tolist()
    pairs = zip(expected, guesses, strict=True)
    answered = [one if one != "d" and random.random() < 0.6 else guess for one, guess in pairs]
    counts = Counter(zip(expected, answered, strict=True))
    counts["unseen", "a"] = 0
    *figures, support = precision_recall_fscore_support(expected, answered, zero_division=0)
    assert list(by_label(counts)) == sorted({*expected, *answered})
    assert np.transpose([*by_label(counts).values()]) == pytest.approx(
        np.array([support, *figures])
    )
    assert kappa(counts) == pytest.approx(cohen_kappa_score(expected, answered))


def test_kappa_needs_two_labels():
    assert math.isnan(kappa({}))
    assert math.isnan(kappa({("a", "a"): 3}))
    assert kappa({("a", "b"): 3}) == 0
