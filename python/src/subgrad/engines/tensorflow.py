"""TensorFlow in eager mode."""

import numpy as np
import tensorflow as tf

from .._request import Reply, Request, zeros_for_none
from ._runner import refusals, run
from .tensorflow_ops import LACKS, OPS, TF

GREETING = {"version": tf.__version__, "ops": list(OPS)}


@refusals(*LACKS)
def answer(request: Request) -> Reply:
    inputs = {name: tf.constant(x) for name, x in request.inputs.items()}
    varied = [inputs[name] for name in request.gradients]
    with tf.GradientTape() as tape:
        tape.watch(varied)
        values = run(TF, OPS, request.steps, inputs)
    outputs = {name: np.asarray(values[name].numpy()) for name in request.outputs}
    if not varied:
        return Reply(outputs)
    results = [values[name] for name in request.grad_outputs]
    upstream = [tf.cast(tf.constant(g), values[name].dtype) for name, g in request.grad_outputs.items()]
    found = tape.gradient(results, varied, upstream)
    dense = [None if g is None else np.asarray(tf.convert_to_tensor(g).numpy()) for g in found]
    return Reply(outputs, zeros_for_none(dense, request.gradients, request.inputs))
