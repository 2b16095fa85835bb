"""Print our time beside each peer's: `python -m benchmarks [module[:function] ...]`."""

import importlib
import logging
import platform
import sys
import warnings

import llvmlite.binding as llvm
import pymc as pm
from joblib import cpu_count

MODULES = ("kernels", "forecasts", "pm_simulator", "peers", "nuts", "scaling")


def main() -> None:
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    vectors = "AVX-512" if llvm.get_host_cpu_features().get("avx512f") else "no AVX-512"
    print(
        f"{llvm.get_host_cpu_name()} ({platform.machine()}, {vectors}), {cpu_count()} cores, "
        f"Python {platform.python_version()}, PyMC {pm.__version__}\n"
    )
    print("| Work | Against | Ours | Peer | Ratio | Target |\n|" + " --- |" * 6)
    for choice in sys.argv[1:] or MODULES:
        module, _, function = choice.partition(":")
        for row in getattr(importlib.import_module(f"benchmarks.{module}"), function or "rows")():
            ratio = row.peer / row.ours
            print(
                f"| {row.work} | {row.against} | {row.ours:.3g} {row.unit} "
                f"| {row.peer:.3g} {row.unit} | {ratio:.3g} "
                f"| {row.target:.3g}{'' if ratio >= row.target else ', missed'} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
