"""The node tests of the installed onnx package. As a program, it writes their models into the given folder."""

import sys
import warnings
from pathlib import Path

import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase as Case


def node_cases() -> list[Case]:
    with warnings.catch_warnings(action="ignore"):  # some overflow on purpose
        return collect_testcases()


if __name__ == "__main__":
    for case in node_cases():
        if case.model:
            onnx.save(case.model, Path(sys.argv[1]) / case.name, format="protobuf")
