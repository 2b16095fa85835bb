"""A table of prior simulations, which serves many tolerances, summaries and data sets."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.inference_data import labelled
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc._kernels.memory import require_memory
from pymc_abcfc.inference.budget import Budget, check_counts
from pymc_abcfc.inference.problem import Problem, read_problem
from pymc_abcfc.inference.proposals import PriorProposal
from pymc_abcfc.inference.stages import Run, refuse_empty
from pymc_abcfc.inference.storage import PathLike, read_file, same_numbers, write_file
from pymc_abcfc.inference.workers import open_workers

_KIND = "table of simulations"
_OWN = ("_position", "_summaries", "_fingerprint")


@dataclass(frozen=True)
class SimulationTable:
    """Prior draws and their summaries. Forbidden and failed draws are left out."""

    dataset: xr.Dataset

    def __len__(self) -> int:
        return self.dataset.sizes["simulation"]

    @property
    def parameters(self) -> xr.Dataset:
        """The free variables and deterministics, over `simulation`."""
        return self.dataset.drop_vars([*_OWN, "summary"])

    @property
    def summaries(self) -> xr.DataArray:
        """The summaries, over (`simulation`, `summary`)."""
        return self.dataset["_summaries"].rename("summaries")

    @property
    def position(self) -> np.ndarray:
        """The free variables in unconstrained form, one row for each simulation."""
        return self.dataset["_position"].to_numpy()

    @property
    def failed(self) -> int:
        return int(self.dataset.attrs["failed_simulations"])

    def save(self, path: PathLike) -> None:
        write_file(path, _KIND, self.dataset)

    @classmethod
    def load(cls, path: PathLike) -> "SimulationTable":
        return cls(read_file(path, _KIND))

    def check_serves(self, problem: Problem) -> None:
        if not same_numbers(self.dataset["_fingerprint"].to_numpy(), problem.fingerprint()):
            raise ValueError(
                "The `table` was made with other priors, another simulator, data of another "
                "length, or summaries that are fitted to other data. Make a new one with "
                "`simulate_table`."
            )


def simulate_table(
    simulations: float = 100_000,
    *,
    cores: int | None = None,
    executor: Executor | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    model: pm.Model | None = None,
) -> SimulationTable:
    """Simulate summaries at `simulations` prior draws, for `sample_rejection_abc(table=...)`."""
    model = pm.modelcontext(model)
    budget = Budget(simulations, None, 0)
    check_counts(simulations=int(simulations))
    problem = read_problem(model, use_epsilon=False)
    width = len(problem.observed) + 2 * problem.space.size
    require_memory(16 * simulations * width, f"{simulations:,.0f} stored simulations")
    with open_workers(problem, cores, executor) as workers, budget.shown(progressbar):
        run = Run(problem, None, "indicator", seed_sequence(random_seed), budget, workers)
        (particles,), failed = run.simulate((), [PriorProposal()], int(simulations))
    refuse_empty(problem, [particles], int(simulations), failed)
    dataset = labelled(model, problem.space.values(particles.position), ["simulation"]).assign(
        _position=(("simulation", "_parameter"), particles.position),
        _summaries=(("simulation", "summary"), particles.summaries),
        _fingerprint=("_probe", problem.fingerprint()),
    )
    return SimulationTable(
        dataset.assign_coords(summary=problem.summary_names).assign_attrs(failed_simulations=failed)
    )
