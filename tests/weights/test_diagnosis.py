import bz2
import gzip
import io
import lzma
import pickle
import re
import tarfile
import zipfile

import h5py
import numpy as np
import pytest

from kdet.errors import KdetError
from kdet.weights.diagnosis import identify
from tests.weights.pth_files import SAMPLES, zipped


def hdf5(**attributes):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file["vars/0"] = np.ones(1000)
        file.attrs.update(attributes)
    return buffer.getvalue()


def safetensors(header_length):
    return header_length.to_bytes(8, "little") + b"{}".ljust(header_length)


KERAS = zipped({"metadata.json": "{}", "config.json": "{}", "model.weights.h5": "12345678"})
GOOD = {
    "keras": (KERAS, "keras"),
    "h5": (hdf5(), "keras_weights"),
    "zip": ((SAMPLES / "tensors_zip.pth").read_bytes(), "torch"),
    "older": ((SAMPLES / "tensors_older.pth").read_bytes(), "torch"),
    "safetensors": ((SAMPLES / "tensors.safetensors").read_bytes(), "safetensors"),
    "length like a pickle": (safetensors(0x0280), "safetensors"),
    "length like gzip": (safetensors(0x8B1F), "safetensors"),
}
BAD = [
    (b"", "empty"),
    (bytes(4096), "blank"),
    (KERAS[:-30], "truncated"),
    (hdf5()[:-100], "truncated"),
    (hdf5()[:8] + b"\xff" * 600, "damaged"),
    (KERAS.replace(b"12345678", b"12345679"), "'model.weights.h5' in it fails its checksum"),
    (zipped({"metadata.json": "{}", "config.json": "{}"}), "without model.weights.h5"),
    (zipped({"a/data.pkl": bytes(2**25)}, zipfile.ZIP_DEFLATED), "far more data"),
    (zipped({"a/data.pkl": "."}, zipfile.ZIP_BZIP2), "compressed in a way"),
    (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
    (b"\xef\xbb\xbf<HTML>", "HTML"),
    (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "XML page"),
    (b'{"error": "Not found"}', "JSON text"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    (zipped({"notes.txt": "", "run/best.keras": KERAS}), "holds ['run/best.keras']. Unpack"),
    (gzip.compress(KERAS), "gzip archive. Unpack"),
    (bz2.compress(KERAS), "bzip2 archive. Unpack"),
    (lzma.compress(KERAS), "xz archive. Unpack"),
    (tarfile.TarInfo("a.pth").tobuf() + bytes(1024), "tar archive. Unpack"),
    (zipped({"w.npy": ""}), "NumPy"),
    (zipped({"m/data.pkl": "", "m/constants.pkl": ""}), "TorchScript"),
    (bytes(40) + bytes.fromhex("57fb808b247547db"), "index of a TensorFlow checkpoint"),
    (b'model_checkpoint_path: "ckpt-0"\n', "TensorFlow checkpoints"),
    (b"\x1c\0\0\0TFL3", "LiteRT"),
    (hdf5(layer_names=["conv1"]), "Keras 2"),
    (pickle.dumps({"model": {}}), "pickle that torch.save did not write"),
    (b"Entry not found", "starts with b'Entry not found'"),
]


@pytest.mark.parametrize("case", GOOD)
def test_the_content_decides_and_not_the_name(tmp_path, case):
    content, kind = GOOD[case]
    (tmp_path / "weights.onnx").write_bytes(content)
    assert identify(str(tmp_path / "weights.onnx")) == kind


@pytest.mark.parametrize(("content", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "model.keras").write_bytes(content)
    with pytest.raises(KdetError, match=f"model.keras is .*{re.escape(cause)}"):
        identify(tmp_path / "model.keras")


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        (["ckpt-0.index"], "ckpt-0", "prefix of a TensorFlow checkpoint"),
        (["ckpt-0.index"], "", "folder of TensorFlow checkpoints"),
        (["ckpt-0.data-00000-of-00001"], "ckpt-0.data-00000-of-00001", "shard"),
        (["saved_model.pb"], "", "SavedModel"),
        (["saved_model.pb"], "saved_model.pb", "SavedModel"),
        (["a.onnx"], "a.onnx", "ONNX"),
        (["config.json", "model.weights.h5"], "", "unpacked .keras"),
        (["data.pkl"], "", "unpacked .pth"),
        (["best.keras"], "", "is a folder.*holds best.keras"),
        (["best.keras"], "bets.keras", "does not exist.*holds best.keras"),
        ([], "no/such.pth", "does not exist"),
        ([], "x" * 300, "Can't read"),
    ],
    ids=lambda part: str(part)[:30],
)
def test_a_path_that_is_no_weights_file(tmp_path, files, given, cause):
    for name in files:
        (tmp_path / name).write_bytes(b"\x08\x01")
    with pytest.raises(KdetError, match=cause) as raised:
        identify(tmp_path / given)
    assert str(tmp_path / given) in str(raised.value)
