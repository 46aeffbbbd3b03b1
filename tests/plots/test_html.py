import base64
import io
from html.parser import HTMLParser

from PIL import Image

from kdet.plots import html

HOSTILE = '<b>$x$ & "猫" \'<script>'


class Parsed(HTMLParser):
    """A page as a browser would read it."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.images = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            self.images.append(dict(attributes))

    def handle_data(self, data):
        self.texts.append(data)

    def picture(self, index):
        header, _, data = self.images[index]["src"].partition(",")
        assert header.startswith("data:image/")
        return Image.open(io.BytesIO(base64.b64decode(data)))


def test_text_stays_text_everywhere():
    image = Image.new("RGB", (5, 4), "red")
    page = Parsed(
        html.page(
            HOSTILE,
            html.details(HOSTILE, html.table([HOSTILE], [[HOSTILE]])),
            html.picture(image, HOSTILE),
            html.gallery([(image, HOSTILE)]),
        )
    )
    assert not page.tags & {"b", "script"}
    assert page.texts.count(HOSTILE) == 6
    assert [image["alt"] for image in page.images] == [HOSTILE] * 2
    assert page.picture(0).tobytes() == image.tobytes()
    assert page.picture(1).format == "JPEG"


def test_undecodable_file_names_can_be_saved():
    assert html.element("p", "caf\udce9\x1b").encode() == b"<p>caf? </p>"


def test_notebooks_typeset_no_maths():
    assert "tex2jax_ignore mathjax_ignore" in html.fragment("$x$")
