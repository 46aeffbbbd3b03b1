import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file

from kdet.errors import KdetError
from kdet.weights.state_dict import read_state_dict
from tests.weights import pth_files
from tests.weights.pth_files import READABLE, SAMPLES, mapping, pth, tensor, value


@pytest.mark.parametrize("name", READABLE)
def test_reads_what_torch_wrote(name):
    pth_files.assert_as_torch_read_it(read_state_dict(SAMPLES / name), SAMPLES / name)


def test_reads_a_file_that_was_zipped_again_with_compression(tmp_path):
    members = pth_files.unzipped(SAMPLES / "tensors_zip.pth")
    (tmp_path / "a").write_bytes(pth_files.zipped(members, zipfile.ZIP_DEFLATED))
    pth_files.assert_as_torch_read_it(read_state_dict(tmp_path / "a"), SAMPLES / "tensors_zip.pth")


@pytest.mark.parametrize("wrapper", ["model", "state_dict", "model_state_dict"])
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "_orig_mod.module."])
def test_unwraps_a_training_checkpoint(tmp_path, wrapper, prefix):
    saved = mapping({"loss": tensor(), wrapper: mapping({f"{prefix}w": tensor()})})
    (tmp_path / "a.pth").write_bytes(pth(saved))
    assert list(read_state_dict(tmp_path / "a.pth")) == ["w"]


def test_keeps_a_prefix_that_only_some_keys_have(tmp_path):
    (tmp_path / "a.pth").write_bytes(pth(mapping({"module.w": tensor(), "w": tensor()})))
    assert list(read_state_dict(tmp_path / "a.pth")) == ["module.w", "w"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pth(mapping({"net": mapping({"w": tensor()})})), r"only the keys \['net'\]"),
        (pth(value([1])), "holds a list"),
        (pth(tensor()), "holds a Tensor"),
        (pth_files.zipped({"config.json": "{}", "model.weights.h5": ""}), "is a Keras file"),
        (b"\x02\0\0\0\0\0\0\0{}", "holds no tensors"),
    ],
    ids=["keys", "list", "tensor", "keras", "none"],
)
def test_says_what_is_there_instead_of_a_state_dict(tmp_path, content, message):
    (tmp_path / "a.pth").write_bytes(content)
    with pytest.raises(KdetError, match=f"a.pth.*{message}"):
        read_state_dict(tmp_path / "a.pth")


def test_names_a_type_that_it_does_not_read(tmp_path):
    save_file({"w": np.zeros(2, np.uint64)}, tmp_path / "a")
    with pytest.raises(KdetError, match="'w' has the type U64"):
        read_state_dict(tmp_path / "a")


def test_safetensors_with_a_wrong_shape_is_damaged(tmp_path):
    data = (SAMPLES / "tensors.safetensors").read_bytes()
    (tmp_path / "a").write_bytes(data.replace(b"[4,6]", b"[9,6]"))
    with pytest.raises(KdetError, match="is damaged"):
        read_state_dict(tmp_path / "a")
