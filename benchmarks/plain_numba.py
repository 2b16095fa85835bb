"""The baseline: scalar numba loops, as a skilled user would write them for each model."""

import math

import numpy as np
from numba import njit

jit = njit(fastmath=True, error_model="numpy")


@jit
def ma2_autocovariances(rng, draws, steps, theta1, theta2):
    out = np.empty((draws, 3))
    for i in range(draws):
        old, older = rng.standard_normal(), rng.standard_normal()
        last = before = lag0 = lag1 = lag2 = 0.0
        for _ in range(steps):
            shock = rng.standard_normal()
            y = shock + theta1 * old + theta2 * older
            lag0 += y * y
            lag1 += y * last
            lag2 += y * before
            before, last, older, old = last, y, old, shock
        out[i] = lag0, lag1, lag2
    return out / steps


@jit
def volatility_garch_score(rng, draws, steps, rho, sigma, omega, alpha, beta):
    out = np.empty((draws, 3))
    for i in range(draws):
        h, variance = 0.0, 1.0
        by_omega = by_alpha = by_beta = s_omega = s_alpha = s_beta = 0.0
        for _ in range(steps):
            h = rho * h + sigma * rng.standard_normal()
            square = math.exp(h) * rng.standard_normal() ** 2
            slope = (square - variance) / variance**2
            s_omega += slope * by_omega
            s_alpha += slope * by_alpha
            s_beta += slope * by_beta
            by_omega = 1 + beta * by_omega
            by_alpha = square + beta * by_alpha
            by_beta = variance + beta * by_beta
            variance = omega + alpha * square + beta * variance
        out[i] = s_omega, s_alpha, s_beta
    return out / 2


@jit
def volatility_filter(rng, y, particles, rho, sigma):
    """A bootstrap filter that resamples systematically when half the particles are spent."""
    h, weights, total = np.zeros(particles), np.full(particles, 1 / particles), 0.0
    for value in y:
        mass = squares = 0.0
        for i in range(particles):
            h[i] = rho * h[i] + sigma * rng.standard_normal()
            weights[i] *= math.exp(-0.5 * (h[i] + value * value * math.exp(-h[i])))
            mass += weights[i]
            squares += weights[i] ** 2
        total += math.log(mass) - 0.5 * math.log(2 * math.pi)
        weights /= mass
        if 2 * mass * mass < particles * squares:
            parents, point, parent, reach = h.copy(), rng.random() / particles, 0, weights[0]
            for i in range(particles):
                while reach < point and parent < particles - 1:
                    parent += 1
                    reach += weights[parent]
                h[i] = parents[parent]
                point += 1 / particles
            weights[:] = 1 / particles
    return total


@jit
def stable(rng, alpha, shift, scale):
    """Chambers, Mallows and Stuck's draw, given the two constants of its skew."""
    angle, weight = math.pi * (rng.random() - 0.5), rng.standard_exponential()
    turned = alpha * angle + shift
    size = (math.cos(angle - turned) / weight) ** ((1 - alpha) / alpha)
    return scale * math.sin(turned) / math.cos(angle) ** (1 / alpha) * size


def stable_constants(alpha, skew):
    drift = skew * math.tan(math.pi * alpha / 2)
    return alpha, math.atan(drift), (1 + drift**2) ** (0.5 / alpha)


def mean_square(step):
    """The loop over draws and steps for `step(rng, a, b, c, t, p) -> (y, a, b, c)`."""
    step = njit(fastmath=True, error_model="numpy", inline="always")(step)

    @jit
    def run(rng, draws, steps, p):
        out = np.empty(draws)
        for i in range(draws):
            a, b, c, total = 1.0, 0.0, 0.0, 0.0
            for t in range(steps):
                y, a, b, c = step(rng, a, b, c, t, p)
                total += y * y
            out[i] = total / steps
        return out

    return run


def arma(rng, y1, y2, e1, t, p):
    e = rng.standard_normal()
    y = p[0] * y1 + p[1] * y2 + e + p[2] * e1
    return y, y, y1, e


def inar(rng, last, b, c, t, p):
    y = float(rng.binomial(int(last), p[0]) + rng.poisson(p[1]))
    return y, y, b, c


def negative_binomial(rng, x, b, c, t, p):
    x = p[0] + p[1] * (x - p[0]) + p[2] * rng.standard_normal()
    mean = math.exp(x + p[4] * p[6 + 2 * t] + p[5] * p[7 + 2 * t])
    return float(rng.poisson(rng.standard_gamma(p[3]) * mean / p[3])), x, b, c


def garch(rng, variance, b, c, t, p):
    y = math.sqrt(variance) * rng.standard_normal()
    return y, p[0] + p[1] * y * y + p[2] * variance, b, c


def square_root(rng, variance, b, c, t, p):
    variance = p[0] * rng.noncentral_chisquare(p[1], variance * p[2])
    return math.sqrt(variance) * rng.standard_normal(), variance, b, c


def student_volatility(rng, h, b, c, t, p):
    h = p[0] * h + p[1] * rng.standard_normal()
    return math.exp(h / 2) * rng.standard_t(p[2]), h, b, c


def leverage(rng, h, b, c, t, p):
    e = rng.standard_normal()
    return math.exp(h / 2) * e, p[0] * h + p[1] * e + p[2] * rng.standard_normal(), b, c


def stable_returns(rng, h, b, c, t, p):
    h = p[0] * h + p[1] * rng.standard_normal()
    return math.exp(h / 2) * stable(rng, p[2], p[3], p[4]), h, b, c


def stable_shocks(rng, h, b, c, t, p):
    h = p[0] * h + p[1] * stable(rng, p[2], p[3], p[4])
    return math.exp(h / 2) * rng.standard_normal(), h, b, c


def jump_volatility(rng, h, intensity, jump, t, p):
    h = p[0] * h + p[1] * stable(rng, p[2], p[3], p[4])
    intensity = p[5] + p[6] * intensity + p[7] * jump
    jump = 1.0 if rng.random() < intensity else 0.0
    r = math.exp(h / 2) * rng.standard_normal() + (p[8] * rng.standard_normal() if jump else 0.0)
    return r + h + p[9] * rng.standard_normal(), h, intensity, jump
