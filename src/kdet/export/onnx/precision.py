"""The hidden layers in float16 or INT8. Everything that touches a box stays float32."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import TensorProto
from onnxruntime import quantization

from kdet.export.onnx.editing import compute_in, hidden_layers
from kdet.export.plan import Arrays

# RoiAlign has one type for features and boxes, and a Cast names its own.
_NEVER_HALF = ("RoiAlign", "Cast")
_QUANTIZED = (
    *("Conv", "Gemm", "MatMul", "Add", "Relu", "MaxPool", "Resize"),
    *("Concat", "Gather", "Reshape", "Slice", "Split", "Transpose"),
)
# TensorRT takes only zero points of 0, and quantizes weights and biases itself.
_FOR_TENSORRT = {"ActivationSymmetric": True, "AddQDQPairToWeight": True, "QuantizeBias": False}


def to_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Changes `model`. Its inputs and outputs keep their types."""
    names = {node.name for node in hidden_layers(model.graph) if node.op_type not in _NEVER_HALF}
    compute_in(model.graph, TensorProto.FLOAT16, TensorProto.FLOAT, lambda n: n.name in names)
    return model


def to_int8(
    model: onnx.ModelProto, calibration: Sequence[Arrays], *, tensorrt: bool
) -> onnx.ModelProto:
    """Calibration keeps only each tensor's extremes, so memory does not grow with the batches."""
    # The graph is folded already. Without this mark the quantizer warns through the root logger.
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
    kinds = quantization.QuantType
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder) / "float32.onnx", Path(folder) / "int8.onnx"
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            result,
            _Batches(calibration),
            op_types_to_quantize=list(_QUANTIZED),
            nodes_to_quantize=[node.name for node in hidden_layers(model.graph)],
            per_channel=True,
            # CPUs without VNNI add two products in 16 bits, which weights of 8 bits would overflow.
            reduce_range=True,
            activation_type=kinds.QInt8 if tensorrt else kinds.QUInt8,
            weight_type=kinds.QInt8,
            extra_options=dict(_FOR_TENSORRT) if tensorrt else {},
        )
        return onnx.load(result)


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Sequence[Arrays]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)
