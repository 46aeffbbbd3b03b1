import numpy as np
import pytest
from PIL import Image

from kdet import Dataset, KdetError, Sample
from kdet.inference.inputs import as_samples

PIXELS = np.arange(8 * 6 * 3, dtype=np.uint8).reshape(8, 6, 3)


@pytest.fixture
def folder(tmp_path):
    for name in ("b.png", "a.png"):
        Image.fromarray(PIXELS).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("not an image")
    return tmp_path


def test_every_kind_of_input_in_order(folder):
    with Image.open(folder / "a.png") as opened:
        samples = as_samples(
            [
                folder,
                str(folder / "b.png"),
                PIXELS,
                np.stack([PIXELS, PIXELS]),
                Image.fromarray(PIXELS),
                opened,
                (folder / "a.png").read_bytes(),
                Sample(PIXELS, id="mine"),
                np.array([str(folder / "b.png")]),
                folder.glob("a.*"),
            ]
        )
        assert " ".join(sample.id for sample in samples) == "a b b 3 4 5 6 a 8 mine b a"
        for sample in samples:
            np.testing.assert_array_equal(sample.image, PIXELS)


def test_one_image_gives_a_sequence_of_one(folder):
    for image in (folder / "a.png", PIXELS, PIXELS[..., 0], Image.fromarray(PIXELS)):
        assert [sample.image.shape for sample in as_samples(image)] == [(8, 6, 3)]


def test_a_dataset_passes_through():
    dataset = Dataset.from_samples([Sample(PIXELS, [[0, 0, 5, 5]], [0], id="x")], classes=["a"])
    assert as_samples(dataset) is dataset


def test_nothing_is_decoded_until_asked(tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"not a JPEG")
    (sample,) = as_samples(tmp_path)
    with pytest.raises(KdetError, match=r"broken\.jpg"):
        _ = sample.image


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(KdetError, match=r"no file or folder at .*gone\.jpg"):
        as_samples([PIXELS, tmp_path / "gone.jpg"])
    with pytest.raises(KdetError, match=f"{tmp_path.name} holds no images"):
        as_samples(tmp_path)
    with pytest.raises(KdetError, match="Patterns are not expanded"):
        as_samples(tmp_path / "*.jpg")


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((3, 8, 6)), r"\[3, 8, 6\].*channels come first"),
        (np.zeros((2, 3, 8, 6)), "channels come first"),
        (np.zeros(5), r"has \[5\]"),
        (np.zeros((0, 6, 3)), r"has \[0, 6, 3\]"),
        ({"images": PIXELS}, r"predict\(\)"),
        (None, "NoneType"),
        ("", "empty"),
    ],
)
def test_other_things_are_refused(images, message):
    with pytest.raises(KdetError, match=message):
        as_samples(images)
