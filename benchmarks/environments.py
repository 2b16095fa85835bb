"""Peers whose requirements clash with ours run as scripts, each in an environment of its own."""

import json
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
REQUIREMENTS = {
    "elfi": ["elfi>=0.8.7", "numba", "numpy<2", "matplotlib<3.9", "setuptools<81"],
    "pyabc": ["pyabc", "numba"],
    "particles": ["particles", "numpy<2"],
}


def python_for(peer: str) -> Path:
    folder = ROOT / f".venv-{peer}"
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        venv.create(folder, symlinks=True)
        install = [sys.executable, "-m", "uv", "pip", "install", "-qp", python, *REQUIREMENTS[peer]]
        subprocess.run(install, check=True, stdout=sys.stderr)
        done.touch()
    return python


def run_peer(peer: str, **inputs: object) -> dict:
    """Give `inputs` to benchmarks/peer_<peer>.py as JSON, and read the last line it prints."""
    command = [python_for(peer), "-m", f"benchmarks.peer_{peer}"]
    done = subprocess.run(
        command, input=json.dumps(inputs), cwd=ROOT, text=True, capture_output=True
    )
    if done.returncode:
        raise RuntimeError(f"{peer} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
