"""Cuts an ONNX graph down to standard operators and tensors that it holds itself.

Whatever the schema below lacks is dropped: external data, which names files, and also loops, functions and
other domains' operators. The `onnx` package is not used, since importing it takes longer than a small scene.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Message → field → its number in onnx.proto, and a scalar type or another message.
_SCHEMA = {
    "Model": {"ir_version": (1, "INT64"), "graph": (7, "Graph"), "opset_import": (8, "BYTES")},
    "Graph": {"node": (1, "Node"), "name": (2, "BYTES"), "initializer": (5, "Tensor")}
    | {"input": (11, "BYTES"), "output": (12, "BYTES")},
    "Node": {"input": (1, "BYTES"), "output": (2, "BYTES"), "op_type": (4, "BYTES")}
    | {"attribute": (5, "Attribute")},
    "Attribute": {"name": (1, "BYTES"), "f": (2, "FLOAT"), "i": (3, "INT64"), "s": (4, "BYTES")}
    | {"t": (5, "Tensor"), "floats": (7, "FLOAT"), "ints": (8, "INT64"), "type": (20, "INT64")},
    "Tensor": {"dims": (1, "INT64"), "data_type": (2, "INT64"), "float_data": (4, "FLOAT")}
    | {
        "int32_data": (5, "INT64"),
        "int64_data": (7, "INT64"),
        "name": (8, "STRING"),
        "raw_data": (9, "BYTES"),
    },
}


def _model_class() -> Any:
    file, kinds = descriptor_pb2.FileDescriptorProto(name="onnx_subset"), descriptor_pb2.FieldDescriptorProto
    for message, fields in _SCHEMA.items():
        entries = file.message_type.add(name=message).field
        for name, (number, kind) in fields.items():
            typed = {"type_name": f".{kind}"} if kind in _SCHEMA else {"type": f"TYPE_{kind}"}
            # A single value is stored as a list of one is.
            entries.add(name=name, number=number, label=kinds.LABEL_REPEATED, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


_Model = _model_class()


def filter_graph(graph: bytes, weights: Mapping[str, np.ndarray]) -> bytes:
    """An initializer that holds no data takes that of the weight with its name, as float32."""
    model = _Model.FromString(graph)
    model.DiscardUnknownFields()
    for tensor in model.graph[0].initializer:
        if not tensor.raw_data and tensor.name[0] in weights:
            tensor.raw_data.append(weights[tensor.name[0]].astype("<f4").tobytes())
    return model.SerializeToString()
