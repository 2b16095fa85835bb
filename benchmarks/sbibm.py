"""Accuracy on four tasks of the sbibm benchmark (Lueckmann et al., 2021), beside pyABC.

Run `python -m benchmarks.sbibm FOLDER`. The folder holds `<task>_observation.csv` and
`<task>_reference.csv`, with a header row, from sbibm's first observation.
"""

import argparse
import json
import logging
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pymc as pm
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import pymc_abcfc as pma
from benchmarks.environments import ROOT, python_for
from benchmarks.sbibm_tasks import TASKS, Task


def our_draws(
    task: Task, observed: np.ndarray, budget: int, count: int, seed: int
) -> dict[str, np.ndarray]:
    with pm.Model():
        if task.normal:
            theta = pm.Normal("theta", 0, task.width, shape=task.parameters)
        else:
            theta = pm.Uniform("theta", -task.width, task.width, shape=task.parameters)
        pma.Simulator("x", task.simulate, theta, vectorized=True, observed=observed)
        # A tolerance of zero spends the whole budget, as the benchmark's rules do.
        idata = pma.sample_smc_abc(
            count // 2, simulations=budget, tolerance=0, random_seed=seed, progressbar=False
        )
        fits = {"ours": idata, "ours, adjusted": pma.regression_adjust(idata, "ridge")}
    return {name: fit.posterior["theta"].values.reshape(count, -1) for name, fit in fits.items()}


def pyabc_draws(**inputs: object) -> np.ndarray:
    command = [python_for("pyabc"), "-m", "benchmarks.peer_pyabc_sbibm"]
    output = subprocess.check_output(command, input=json.dumps(inputs), cwd=ROOT, text=True)
    return np.array(json.loads(output.splitlines()[-1]))


def classifier_accuracy(draws: np.ndarray, reference: np.ndarray) -> float:
    """0.5 means that the samples can't be told apart. Repeats of a draw stay in one fold."""
    points = (np.vstack([draws, reference]) - reference.mean(axis=0)) / reference.std(axis=0)
    labels = np.repeat([0, 1], [len(draws), len(reference)])
    groups = np.unique(points, axis=0, return_inverse=True)[1]
    width = 10 * points.shape[1]
    network = MLPClassifier(
        (width, width),
        learning_rate_init=0.005,
        early_stopping=True,
        n_iter_no_change=25,
        random_state=0,
    )
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    return cross_val_score(
        network, points.astype(np.float32), labels, groups=groups, cv=folds
    ).mean()


def describe(task: Task, draws: np.ndarray, reference: np.ndarray) -> str:
    sd = reference.std(axis=0)
    error = np.abs(draws.mean(axis=0) - reference.mean(axis=0)) / sd
    spread = draws.std(axis=0) / sd
    shares = np.bincount(task.mode(draws), minlength=task.mode(reference).max() + 1) / len(draws)
    return (
        f"{classifier_accuracy(draws, reference):.3f} | {error.max():.2f} | "
        f"{spread.min():.2f} to {spread.max():.2f} | {', '.join(f'{x:.2f}' for x in shares)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--budgets", nargs="+", type=float, default=[1e4, 1e5, 1e6])
    parser.add_argument("--peer-limit", type=float, default=1e5, help="pyABC's largest budget")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)

    print("| Task | Simulations | Sampler | Accuracy | Mean error, sds | Sd ratio | Mode shares |")
    print("|" + " --- |" * 7)
    for name in options.tasks:
        observed, reference = (
            np.loadtxt(options.folder / f"{name}_{part}.csv", delimiter=",", skiprows=1)
            for part in ("observation", "reference")
        )
        for budget in map(int, options.budgets):
            samples = our_draws(TASKS[name], observed, budget, len(reference), options.seed)
            if name != "gaussian_linear":
                del samples["ours, adjusted"]
            if budget <= options.peer_limit:
                samples["pyABC"] = pyabc_draws(
                    task=name, observed=observed.tolist(), budget=budget, count=len(reference)
                )
            for sampler, draws in samples.items():
                figures = describe(TASKS[name], draws, reference)
                print(
                    f"| {name} | {budget:,} | {sampler} | {figures} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
