"""Imports follow the one-way layout, and the public names are those that the manual documents."""

import ast
import re
from pathlib import Path

import pytest

import pymc_abcfc as pma

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
PARTS = {path.stem for path in (ROOT / "pymc_abcfc").iterdir()} - {"__init__", "__pycache__", "py"}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                parts = [
                    *filter(None, getattr(node, "module", "").split(".")),
                    *alias.name.split("."),
                ]
                if parts[0] == "pymc_abcfc":
                    yield parts[1]


@pytest.mark.parametrize("layer", sorted(PARTS))
def test_imports_go_one_way(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    package = ROOT / "pymc_abcfc"
    for path in [*package.glob(f"{layer}/*.py"), *package.glob(f"{layer}.py")]:
        assert set(imported_layers(path)) <= set(allowed), path


def test_the_public_names_are_the_documented_ones():
    documented = re.findall(
        r"^\.\. (?:autofunction|autoclass|data):: (\w+)",
        (ROOT / "docs/api.md").read_text(),
        re.MULTILINE,
    )
    assert sorted(documented) == sorted(pma.__all__)
    assert {name for name in vars(pma) if name[0] != "_"} - PARTS == set(pma.__all__)
