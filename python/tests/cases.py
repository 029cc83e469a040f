"""Short ways to write the cases of a case file."""


def step(op, inputs, outputs="y", **attrs):
    """Names are single letters, and a space leaves an input out."""
    return {"op": op, "inputs": [name.strip() for name in inputs], "outputs": list(outputs), "attrs": attrs}


def case(name, steps, inputs, y, **gradients):
    steps = steps if isinstance(steps, list) else [steps]
    made = {"name": name, "inputs": inputs, "steps": steps, "expected": {"y": y}}
    return made | ({"expected_grads": gradients} if gradients else {})


def typed(dtype, data):
    return {"dtype": dtype, "data": data}
