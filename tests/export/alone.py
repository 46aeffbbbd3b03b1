"""Runs an artifact with its runtime alone: `alone.py ARTIFACT INPUTS.npz OUTPUTS.npz`.

The inputs may hold several batches. The outputs also have the artifact's `metadata`, as JSON.
"""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np


def open_saved_model(path):
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    text = (path / "assets.extra/kdet.json").read_text()
    return text, lambda inputs: model.signatures["serving_default"](**inputs)


def open_onnx(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    text = session.get_modelmeta().custom_metadata_map["kdet"]
    return text, lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def open_litert(path):
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path), num_threads=2).get_signature_runner()
    with zipfile.ZipFile(path) as archive:
        return archive.read("kdet.json").decode(), lambda inputs: runner(**inputs)


def main(artifact, source, destination):
    for name in ("kdet", "keras") if artifact.suffix else ("kdet",):
        sys.modules[name] = None  # Importing it now fails.
    opener = {".onnx": open_onnx, ".tflite": open_litert}.get(artifact.suffix, open_saved_model)
    text, run = opener(artifact)
    inputs, size = dict(np.load(source)), json.loads(text)["batch_size"]
    batches = [
        run({name: values[start : start + size] for name, values in inputs.items()})
        for start in range(0, len(inputs["images"]), size)
    ]
    outputs = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    np.savez(destination, metadata=text, **outputs)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
