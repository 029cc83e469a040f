"""Runs ONNX models in ONNX Runtime, at the requests of python_side.cpp. Usage: onnx_worker.py CORES"""

import sys
import time

import numpy as np
import onnxruntime

from worker import Floats, Request, drawn, serve


class Workload:
    """As OnnxSide in onnx_side.cpp."""

    def __init__(self, request: Request) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(sys.argv[1])
        # Its threads spin within a run, but must leave the cores to subgrad between turns.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(request["file"], options)
        values = drawn(request["examples"])
        self.feeds = {
            given.name: values if given.type == "tensor(float)" else np.ones(values.shape, np.int64)
            for given in self.session.get_inputs()
        }

    def seconds(self, name: str, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            self.session.run(None, self.feeds)
        return time.perf_counter() - start

    def results(self) -> list[Floats]:
        return [self.session.run(None, self.feeds)[0]]


if __name__ == "__main__":
    serve(onnxruntime.__version__, Workload)
