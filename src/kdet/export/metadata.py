"""An export's `Plan` as the JSON that travels inside it."""

import json
from dataclasses import asdict

import msgspec

from kdet.errors import KdetError
from kdet.export.plan import Plan
from kdet.files import PathLike

FORMAT_VERSION = 1

_RESIZE = (
    "Scale an RGB image of height h and width w by min(min_size / min(h, w), max_size / max(h, w)) "
    "and truncate both sides. If that exceeds the canvas (H, W), scale by min(H / h, W / w) "
    "instead. Resample bilinearly, with half-pixel centres and no antialiasing, and round to "
    "uint8. Put the result at the canvas's top left, and give its height and width as "
    "image_sizes. Boxes are x1, y1, x2, y2 in the canvas's pixels."
)


def to_json(plan: Plan) -> str:
    """The plan's fields, `format_version`, and the resize rule in words."""
    return json.dumps({"format_version": FORMAT_VERSION, **asdict(plan), "resize": _RESIZE})


def from_json(text: str | bytes, origin: PathLike) -> Plan:
    """The plan that `to_json` wrote into the artifact `origin`."""
    try:
        fields = json.loads(text)
        if fields["format_version"] > FORMAT_VERSION:
            raise KdetError(f"{origin} was exported by a newer kdet. Upgrade kdet to run it.")
        plan = msgspec.convert(fields, Plan)
        if min(*plan.canvas, plan.batch_size, plan.max_detections, len(plan.classes)) < 1:
            raise ValueError("a size or a count is not positive")
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise KdetError(
            f"kdet's metadata in {origin} is damaged ({error}). Export the model again."
        ) from error
    return plan
