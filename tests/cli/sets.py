"""Small Pascal VOC sets. An image's id starts with the name of its split."""

from PIL import Image, ImageDraw

CLASSES = ["[/blue]", "red"]  # the first is an error if read as rich markup
SIZE = (64, 96)
_OBJECTS = [(CLASSES[0], "blue", (6, 8, 38, 40)), (CLASSES[1], "red", (50, 20, 88, 56))]


def write_image(path):
    image = Image.new("RGB", SIZE[::-1], "white")
    for _, colour, box in _OBJECTS:
        ImageDraw.Draw(image).rectangle(box, fill=colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def write_voc(root, **counts):
    """`write_voc(root, train=4, val=2)`, or `write_voc(root, whole=6)` for no splits."""
    (root / "Annotations").mkdir(parents=True)
    for split, count in counts.items():
        ids = [f"{split}{number}" for number in range(count)]
        for image_id in ids:
            write_image(root / "JPEGImages" / f"{image_id}.jpg")
            (root / "Annotations" / f"{image_id}.xml").write_text(_annotation(image_id))
        if split != "whole":
            lists = root / "ImageSets" / "Main"
            lists.mkdir(parents=True, exist_ok=True)
            (lists / f"{split}.txt").write_text("\n".join(ids))
    return root


def _annotation(image_id):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, _, (x0, y0, x1, y1) in _OBJECTS
    )
    size = f"<size><width>{SIZE[1]}</width><height>{SIZE[0]}</height></size>"
    return f"<annotation><filename>{image_id}.jpg</filename>{size}{objects}</annotation>"
