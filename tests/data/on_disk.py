"""Small data sets written by hand, for the readers' tests. Images are 100 wide and 80 high."""

import json

from PIL import Image


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def picture(path, size=(100, 80), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "grey").save(path, **options)
    return path


def voc_xml(objects=(("cat", 10, 20, 50, 60),), *, filename="", size=(100, 80)):
    rows = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
        f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>\n"
        for name, a, b, c, d in objects
    )
    return (
        f"<annotation>\n<filename>{filename}</filename>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{rows}</annotation>\n"
    )


def coco_json(path, boxes=((1, [10, 20, 40, 40]),), *, categories=None, names=("a.jpg",), **lists):
    content = {
        "images": [
            {"id": number, "file_name": name, "width": 100, "height": 80}
            for number, name in enumerate(names, 5)
        ],
        "annotations": [
            {"id": number, "image_id": 5, "category_id": category, "bbox": box}
            for number, (category, box) in enumerate(boxes)
        ],
        "categories": categories or [{"id": 1, "name": "cat"}],
    }
    return write(path, json.dumps(content | lists))


def named_boxes(dataset):
    return [
        (dataset.classes[label], [round(value, 3) for value in box])
        for sample in dataset
        for label, box in zip(sample.labels, sample.boxes.tolist(), strict=True)
    ]


CAT = [("cat", [10, 20, 50, 60])]
