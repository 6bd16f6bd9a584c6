"""Runs a saved model from Python, through ctypes: example.py LIBRARY MODEL INPUT.npy..."""

import ctypes
import os
import sys
from collections.abc import Callable

import numpy as np

DTYPES = [np.float32, np.float64, np.int64, np.uint8, np.bool_]


class Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_size_t), ("lengths", ctypes.c_int64 * 8))


class Port(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("dtype", ctypes.c_int), ("shape", Shape), ("count", ctypes.c_size_t),
                ("dynamic_axes", ctypes.c_uint), ("latency", ctypes.c_int64), ("flush_length", ctypes.c_int64))


class Array(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("count", ctypes.c_size_t))


def listed(items: list[ctypes.Structure]) -> tuple[ctypes.Array, ctypes.c_size_t]:
    return (type(items[0]) * len(items))(*items), ctypes.c_size_t(len(items))


class Predictor:
    def __init__(self, library: str | os.PathLike, path: str | os.PathLike) -> None:
        self.runtime = ctypes.CDLL(os.fspath(library))
        self.runtime.fluxnn_last_error.restype = ctypes.c_char_p
        self.model = ctypes.c_void_p()
        self.check(self.runtime.fluxnn_open(os.fsencode(path), None, ctypes.byref(self.model)))

    def close(self) -> None:
        self.runtime.fluxnn_close(self.model)
        self.model = ctypes.c_void_p()

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.runtime.fluxnn_last_error().decode())

    def ports(self, describe: Callable[..., int], count: int) -> list[Port]:
        ports = [Port() for _ in range(count)]
        for index, port in enumerate(ports):
            self.check(describe(self.model, ctypes.c_size_t(index), ctypes.byref(port)))
        return ports

    def __call__(self, *given: np.ndarray) -> list[np.ndarray]:
        ports = self.ports(self.runtime.fluxnn_describe_input, len(given))
        inputs = [x.astype(DTYPES[port.dtype], "C", "same_kind", copy=False) for x, port in zip(given, ports, strict=True)]
        self.check(self.runtime.fluxnn_resize(self.model, *listed([Shape(x.ndim, x.shape) for x in inputs])))
        ports = self.ports(self.runtime.fluxnn_describe_output, self.runtime.fluxnn_output_count(self.model))
        outputs = [np.empty(port.shape.lengths[:port.shape.rank], DTYPES[port.dtype]) for port in ports]
        self.check(self.runtime.fluxnn_run(self.model, *listed([Array(x.ctypes.data, x.size) for x in inputs]),
                                           *listed([Array(y.ctypes.data, y.size) for y in outputs])))
        return outputs


if __name__ == "__main__":
    print(Predictor(sys.argv[1], sys.argv[2])(*map(np.load, sys.argv[3:])))
