"""Opening a graph in onnxruntime."""

import onnxruntime

_ONLY_FATAL = 4  # errors arrive as exceptions anyway


def open_session(
    model: str | bytes, options: onnxruntime.SessionOptions | None = None
) -> onnxruntime.InferenceSession:
    """A quiet session on the CPU, from a path or a serialized graph."""
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
