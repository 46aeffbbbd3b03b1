import io

import numpy as np
from PIL import Image

import kdet
from kdet.data.display import dataset_html
from kdet.plots.colors import class_color


def on_disk(folder, count):
    for index in range(count):
        Image.new("RGB", (40, 30)).save(folder / f"{index}.png")
        boxes = [[1, 1, 9, 9], [2, 2, 20, 20], [5, 5, 30, 25]][: index % 4]
        yield kdet.Sample(folder / f"{index}.png", boxes, [0, 1, 1][: index % 4])


def test_a_data_set_shows_counts_and_a_few_pictures(tmp_path):
    data = kdet.Dataset.from_samples(on_disk(tmp_path, 12), classes=["a", "<b>$x$", "unused"])
    page = dataset_html(data)
    assert "12 images (3 without objects), 18 boxes, 0 issues" in page
    assert "<td>&lt;b&gt;$x$</td><td>9</td><td>6</td>" in page
    assert "<td>unused</td><td>0</td><td>0</td>" in page
    assert page.count("<img") == 4
    assert dataset_html(data[:1]).count("<img") == 1


def test_an_unreadable_image_is_explained(tmp_path, caplog):
    data = kdet.Dataset.from_samples(on_disk(tmp_path, 3), classes=["a", "b"])
    sample = data[1]
    (tmp_path / "1.png").write_text("no picture")
    page = dataset_html(data)
    assert page.count("<img") == 1 and "No picture of 1" in page
    assert sample._repr_png_() is None and "1.png" in caplog.text


def test_a_sample_shows_its_boxes():
    sample = kdet.Sample(np.zeros((1000, 2048, 3), "uint8"), [[400, 400, 800, 800]], [1])
    picture = Image.open(io.BytesIO(sample._repr_png_()))
    assert picture.size == (1024, 500)
    assert picture.getpixel((200, 300)) == class_color(1)
    assert picture.getpixel((300, 300)) == (0, 0, 0)


def test_a_data_set_hands_its_names_to_its_samples(tmp_path):
    data = kdet.Dataset.from_samples(on_disk(tmp_path, 2), classes=["a", "b"])
    assert data.rename_classes({"a": "c"})[1].classes == ["c", "b"]
    assert data._repr_html_() == dataset_html(data)
