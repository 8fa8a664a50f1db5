"""Runs Paddle-Lite for lite.py, under Python 3.10 and without opboard. Requests and answers are pickled tuples."""

import os
import pickle
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from paddlelite import lite

Packed = tuple[str, tuple[int, ...], bytes]  # NumPy's own pickles differ between its versions


class Server:
    def __init__(self) -> None:
        self._model = b""
        self._predictor: Any = None

    def version(self) -> str:
        return version("paddlelite")

    def run(self, model: bytes, threads: int, inputs: list[Packed]) -> list[Packed]:
        if model != self._model:
            self._model, self._predictor = model, _predictor(model, threads)
        for position, (dtype, shape, data) in enumerate(inputs):
            self._predictor.get_input(position).from_numpy(np.frombuffer(data, dtype).reshape(shape))
        self._predictor.run()
        count = len(self._predictor.get_output_names())
        arrays = [self._predictor.get_output(position).numpy() for position in range(count)]
        return [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]

    def time(self, repeats: int) -> float:
        """Of the last run."""
        start = time.perf_counter_ns()
        for _ in range(repeats):
            self._predictor.run()
        return (time.perf_counter_ns() - start) / repeats


def _predictor(model: bytes, threads: int) -> Any:
    config = lite.CxxConfig()
    precisions = lite.PrecisionType.FP32, lite.PrecisionType.INT32, lite.PrecisionType.INT64
    targets = lite.TargetType.X86, lite.TargetType.Host
    config.set_valid_places([lite.Place(target, precision) for precision in precisions for target in targets])
    config.set_threads(threads)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "__model__").write_bytes(model)
        config.set_model_dir(folder)
        return lite.create_paddle_predictor(config)


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Paddle-Lite prints there too
    server = Server()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(server, method)(*arguments), answers)
        answers.flush()


if __name__ == "__main__":
    main()
