"""What an export is, and what its check found."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kdet.export.plan import Plan
from kdet.plots.text import columns, one_line


class Change(NamedTuple):
    """A figure of the Keras model, and the same of the artifact."""

    before: float
    after: float


@dataclass(frozen=True, repr=False)
class ExportReport:
    """What `export` returns. It prints as a short table."""

    path: Path
    _plan: Plan
    _size: int
    _images: int | None  # of the data
    _paired: int
    _compared: int
    _figures: dict[str, Change]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. A figure is `{"before", "after"}`, or None if it wasn't measured."""
        plan = self._plan
        return {
            "path": str(self.path),
            **asdict(plan) | {"classes": list(plan.classes), "canvas": list(plan.canvas)},
            "bytes": self._size,
            "images": self._images,
            "detections": {"compared": self._compared, "agreeing": self._paired},
            **dict.fromkeys(("mAP", "mask_mAP")),
            **{name: change._asdict() for name, change in self._figures.items()},
        }

    def __repr__(self) -> str:
        plan = self._plan
        kind = ", ".join(filter(None, (plan.format, plan.precision, plan.profile)))
        checked_on = "generated scenes" if self._images is None else "your images"
        rows = [("", "Keras", "export")]
        for name, change in self._figures.items():
            label, places = ("ms an image", 1) if name == "latency_ms" else (name, 4)
            rows.append((label, f"{change.before:.{places}f}", f"{change.after:.{places}f}"))
        lines = [
            f"{one_line(str(self.path))}: {kind}, {self._size / 1e6:.1f} MB",
            f"Takes uint8 {[plan.batch_size, *plan.canvas, 3]}, and returns up to "
            f"{plan.max_detections} detections that score over {plan.score_threshold:g}.",
            f"On {checked_on}, {self._paired} of {self._compared} detections agree with Keras'.",
        ]
        return "\n".join([*lines, "", *columns(rows)])
