import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_abcfc as pma
from tests.inference.known_answers import QUIET, add_noise, normal_mean


def rival(centre, observed=0.7, function=add_noise, **options):
    with pm.Model() as model:
        pma.Simulator(
            "y", function, pm.Normal("mu", centre, 1), vectorized=True, observed=observed, **options
        )
    return model


def assert_probability(choice, name, odds):
    assert choice.probabilities[name] == pytest.approx(
        odds / (1 + odds), abs=4 * choice.standard_errors[name]
    )


def test_probabilities_and_confusion_match_the_closed_form():
    choice = pma.choose_model({"low": rival(-1), "high": rival(1)}, neighbours=2000, **QUIET)
    assert_probability(choice, "high", np.exp(0.7))
    right = stats.norm.cdf(1 / 2**0.5)
    np.testing.assert_allclose(
        np.diag(choice.confusion), right, atol=4 * (right * (1 - right) / 300) ** 0.5
    )
    np.testing.assert_allclose(choice.confusion.sum(axis=1), 1)


def test_priors_failures_epsilon_and_tables_are_allowed_for():
    def fails_often(rng, mu, size):
        return np.where(rng.random(size) < 0.75, np.nan, add_noise(rng, mu, size))

    models = {"failing": rival(0, function=fails_often), "noisy": rival(0, epsilon=3.0)}
    tables = {"failing": pma.simulate_table(150_000, model=models["failing"], **QUIET)}
    choice = pma.choose_model(
        models, prior={"failing": 2, "noisy": 1}, tables=tables, neighbours=2000, **QUIET
    )
    assert_probability(
        choice,
        "failing",
        2 * 0.25 * stats.norm.pdf(0.7, 0, 2**0.5) / stats.norm.pdf(0.7, 0, 11**0.5),
    )


def test_the_confusion_table_shows_summaries_that_cannot_tell_models_apart():
    def tied(rng, mu, size):
        return rng.integers(2, size=size)

    choice = pma.choose_model({"a": rival(-1, 1, tied), "b": rival(1, 1, tied)}, **QUIET)
    assert_probability(choice, "a", 1)
    assert np.trace(choice.confusion) / 2 == pytest.approx(0.5, abs=4 * 0.5 / 600**0.5)


def test_models_of_different_data_are_refused():
    with pytest.raises(ValueError, match="summaries of `b` differ"):
        pma.choose_model({"a": normal_mean(1.0), "b": normal_mean(2.0)}, **QUIET)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"a": 1, "b": np.inf}}, "finite `prior`"),
        ({"prior": {"a": 1, "b": 1, "c": 1}}, r"`prior` names \['c'\]"),
        ({"tables": {"c": None}}, r"`tables` names \['c'\]"),
        ({"prior": [0.5, 0.5]}, "`prior` is a list"),
        ({"neighbours": 50.5}, "`neighbours` is 50.5"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pma.choose_model({"a": normal_mean(), "b": normal_mean()}, **options)


@pytest.mark.slow
def test_errors_of_learned_summaries_include_the_noise_in_their_fit():
    data = np.random.default_rng(0).normal(size=100)
    data += 0.27 - data.mean()
    models = {"narrow": normal_mean_within(0.05, data), "wide": normal_mean_within(3, data)}
    narrow, wide = stats.norm.pdf(0.27, 0, np.hypot([0.05, 3], 0.1))
    choices = [
        pma.choose_model(models, simulations=40_000, random_seed=seed, progressbar=False)
        for seed in range(16)
    ]
    found = np.array([x.probabilities["narrow"] for x in choices])
    # One run's error rests on five classifiers, so it is too rough to judge that run by.
    error = np.sqrt(np.mean([x.standard_errors["narrow"] ** 2 for x in choices]))
    assert abs(found.mean() - narrow / (narrow + wide)) < 3 * error
    assert 0.5 < found.std(ddof=1) / error < 2
    # The vote alone has an error of at most √(1 / 4 / 500).
    assert error > 0.0224


def normal_mean_within(width, data):
    with pm.Model() as model:
        pma.Simulator("y", add_noise, pm.Normal("mu", 0, width), vectorized=True, observed=data)
    return model
