"""Has onnx/tests/runner.cpp import and run models."""

import os
import subprocess
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]


class Runner:
    """One process for many models. If it crashes, that job fails and the next gets a new process."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.process: subprocess.Popen | None = None

    def job(self, task: str, model: Path, arrays: Path, *cut: str) -> Arrays | str:
        """Returns the results, or the message of the error."""
        if self.process is None or self.process.poll() is not None:
            program = Path(os.environ["FLUXNN_BUILD"]) / "onnx/tests/fluxnn_onnx_runner"
            self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdin and self.process.stdout
        results = self.folder / "results.npz"
        print(task, model, arrays, results, *cut, sep="\t", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"{model} crashed the runner, with status {self.process.wait()}"
        return dict(np.load(results)) if answer == "ok\n" else answer.strip()

    def attempt(self, task: str, model: Path, inputs: list[np.ndarray], *cut: str, **others) -> Arrays | str:
        arrays = self.folder / "arrays.npz"
        np.savez(arrays, **{f"input/{i}": value for i, value in enumerate(inputs)}, **others)
        return self.job(task, model, arrays, *cut)

    def results(self, task: str, model: Path, inputs: list[np.ndarray], *cut: str, **others) -> Arrays:
        results = self.attempt(task, model, inputs, *cut, **others)
        assert isinstance(results, dict), results
        return results

    def close(self) -> None:
        if self.process is not None:
            self.process.communicate()


def outputs_in(results: Arrays) -> list[np.ndarray]:
    return [results[f"output/{i}"] for i in range(sum(key.startswith("output/") for key in results))]


def assert_close(ours: np.ndarray, theirs: np.ndarray, tolerance: float, message: str = "") -> None:
    """A sum's error is relative to its terms, for which the largest value stands."""
    assert ours.shape == theirs.shape, message
    largest = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=1)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest, err_msg=message)
