"""The finished stages of an SMC run, on disk."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import numpy as np
import xarray as xr

from pymc_abcfc.inference.distances import Metric
from pymc_abcfc.inference.particles import Particles, join
from pymc_abcfc.inference.projection import Projection
from pymc_abcfc.inference.results import StageRecord
from pymc_abcfc.inference.stages import Population, Run
from pymc_abcfc.inference.storage import PathLike, read_file, same_numbers, write_file
from pymc_abcfc.inference.targets import Target

_KIND = "checkpoint"
_DIMS = {
    "position": ("particle", "parameter"),
    "summaries": ("particle", "summary"),
}


@dataclass(frozen=True)
class Progress:
    """All that the next stage depends on."""

    seed: np.random.SeedSequence
    records: tuple[StageRecord, ...]
    population: Population
    spent: int


class Checkpoint:
    def __init__(self, path: PathLike, run: Run, chains: int) -> None:
        self.path = Path(path)
        if not self.path.parent.is_dir():
            raise FileNotFoundError(
                f"The folder of the checkpoint {path} does not exist. Create it."
            )
        problem = run.problem
        distances = ["custom" if callable(c.distance) else c.distance for c in problem.comparisons]
        self.settings = (
            f"variables={problem.space.names}, chains={chains}, tolerance={run.tolerance}, "
            f"kernel={run.kernel}, replicates={problem.replicates}, distances="
            f"{distances}"
        )
        epsilons = [np.ravel(c.epsilon) for c in problem.comparisons if c.epsilon is not None]
        factors = (
            problem.space.log_factor(problem.space.draw(50, np.random.default_rng(0)))
            if problem.space.has_factors
            else np.empty(0)
        )
        self.fingerprint = np.concatenate(
            [problem.fingerprint(), problem.observed, factors, *epsilons]
        )
        self.kernel = run.kernel

    def save(self, progress: Progress) -> None:
        population = progress.population
        groups = [*population.chains, population.sample]
        particles = vars(join([replace(x, anchored=np.empty((len(x), 0))) for x in groups]))
        dataset = xr.Dataset(
            {
                name: (_DIMS.get(name, "particle"), value)
                for name, value in particles.items()
                if name != "anchored"
            }
            | {
                f"stage_{name}": ("stage", [asdict(r)[name] for r in progress.records])
                for name in asdict(progress.records[0])
            }
            | {
                "group_size": ("group", [len(group) for group in groups]),
                "scale": ("summary", population.metric.scale),
                "fingerprint": ("probe", self.fingerprint),
                "entropy": ("word", np.asarray(progress.seed.entropy)),
            },
            attrs={
                "settings": self.settings,
                "proposed": population.proposed,
                "spent": progress.spent,
            },
        )
        if population.anchor is not None:
            dataset["anchor"] = "parameter", population.anchor
            dataset["anchored"] = ("accepted", "summary"), join(population.chains).anchored
        if projection := population.metric.projection:
            for name, array in vars(projection).items():
                dims = [f"projection_{name}_{axis}" for axis in range(array.ndim)]
                dataset[f"projection_{name}"] = dims, array
        write_file(self.path, _KIND, dataset)

    def load(self, seed: np.random.SeedSequence | None) -> Progress | None:
        """The saved progress, if any. It must be this run's, and `seed`'s if one is given."""
        if not self.path.exists():
            return None
        saved = read_file(self.path, _KIND)
        entropy = saved["entropy"].to_numpy()
        difference = None
        if saved.attrs["settings"] != self.settings:
            difference = f"other settings ({saved.attrs['settings']})"
        elif not same_numbers(saved["fingerprint"].to_numpy(), self.fingerprint):
            difference = "another model or other data"
        elif seed is not None and not np.array_equal(entropy, np.asarray(seed.entropy)):
            difference = "another `random_seed`"
        if difference:
            raise ValueError(
                f"The checkpoint {self.path} comes from a run with {difference}. Give "
                "another path, or delete it to start again."
            )

        records = tuple(
            StageRecord(
                *(saved[f"stage_{field.name}"][stage].item() for field in fields(StageRecord))
            )
            for stage in range(saved.sizes["stage"])
        )
        *columns, distance = (saved[field.name].to_numpy() for field in fields(Particles)[:-1])
        particles = replace(Particles.unmeasured(*columns), distance=distance)
        rows = np.split(np.arange(len(particles)), np.cumsum(saved["group_size"].to_numpy())[:-1])
        *chains, sample = (particles[group] for group in rows)
        anchor = None
        if "anchor" in saved:
            anchor, anchored = saved["anchor"].to_numpy(), saved["anchored"].to_numpy()
            chains = [replace(x, anchored=anchored[r]) for x, r in zip(chains, rows, strict=False)]
        last = records[-1]
        target = Target(last.tolerance, last.beta, self.kernel)
        projection = None
        if "projection_scale" in saved:
            arrays = (saved[f"projection_{field.name}"].to_numpy() for field in fields(Projection))
            projection = Projection(*arrays)
        population = Population(
            tuple(chains),
            target,
            sample,
            Metric((), saved["scale"].to_numpy(), projection),
            int(saved.attrs["proposed"]),
            last.failed,
            anchor,
        )
        return Progress(
            np.random.SeedSequence(entropy), records, population, int(saved.attrs["spent"])
        )
