"""Bayes' rule for a few new rows: p(θ | y, new) ∝ p(θ | y) p(new | θ, y), from the filter."""

from collections.abc import Iterator

import numpy as np

from pymc_abcfc.inference.particles import effective_size, log_mean_exp, relative_weights

_LEAST_SHARE = 0.5
"""Of the draws, that their weights must be worth."""


class BayesUpdate:
    """The weights of posterior draws as rows arrive. They change `every` so many, or never."""

    def __init__(self, draws: int, every: int | None) -> None:
        self.every, self.rows = every, 0
        self.log_likelihood = np.zeros(draws)
        self.log_weights: np.ndarray | None = None

    def __call__(self, terms: np.ndarray) -> Iterator[np.ndarray | None]:
        """Before each row of log-likelihoods (draws, rows), the logs of weights with a mean of 1.

        It gives None while they are equal, and ends early once they are too uneven.
        """
        for term in terms.T:
            if self.every and self.rows and self.rows % self.every == 0:
                total = self.log_likelihood
                if effective_size(relative_weights(total)) < _LEAST_SHARE * len(total):
                    return
                self.log_weights = total - log_mean_exp(total)
            self.log_likelihood, self.rows = self.log_likelihood + term, self.rows + 1
            yield self.log_weights
