"""Usage: write_onnx_tests.py FOLDER

Writes the node tests of the installed onnx package as folders for `subgrad replay`. Newer packages hold only their code.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

CONTAINERS = {
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
    "map_type": numpy_helper.from_dict,
}


def serialized(value: Any, port: onnx.ValueInfoProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    convert = CONTAINERS.get(port.type.WhichOneof("value"))
    return (convert(value) if convert else numpy_helper.from_array(np.asarray(value))).SerializeToString()


def main(root: Path) -> None:
    for case in node.collect_testcases(None):
        folder = root / case.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.onnx").write_bytes(case.model.SerializeToString())
        (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        graph = case.model.graph
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data_set = folder / f"test_data_set_{number}"
            data_set.mkdir(exist_ok=True)
            for kind, values, ports in (("input", inputs, graph.input), ("output", outputs, graph.output)):
                for index, (value, port) in enumerate(zip(values, ports)):
                    (data_set / f"{kind}_{index}.pb").write_bytes(serialized(value, port))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
