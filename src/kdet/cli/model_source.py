"""Where a command's model comes from, checked before any slow work starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import kdet
from kdet.cli.folders import find_model
from kdet.errors import KdetError
from kdet.runs.folder import MODEL_FILE

if TYPE_CHECKING:
    from kdet.models.detector import Detector


@dataclass(frozen=True)
class TrainedModel:
    """A `.keras` file, or a COCO preset with perhaps a local copy of its weights."""

    source: Path | str
    weights: Path | None = None

    def load(self) -> "Detector":
        if isinstance(self.source, Path):
            return kdet.load_model(self.source)
        return kdet.FasterRCNN.from_preset(self.source, weights=self.weights)


def coco_presets() -> list[str]:
    """The presets that detect without training."""
    from kdet.models.presets import PRESETS

    return [name for name, preset in PRESETS.items() if preset.is_coco]


def find_trained(model: Path, weights: Path | None) -> TrainedModel:
    """The model to evaluate or predict with. A run folder may be named after its preset."""
    from kdet.models.presets import PRESETS

    name = str(model)
    if name not in PRESETS or model.is_file() or (model / MODEL_FILE).exists():
        file = find_model(model)
        _refuse_weights(weights, file)
        return TrainedModel(file)
    if name not in coco_presets():
        raise KdetError(
            f"The preset {name} detects nothing until it is trained. Run `kdet train` with it, "
            f"or give one of {', '.join(coco_presets())}."
        )
    return TrainedModel(name, _existing(weights))


def check_start(preset: str | None, weights: str | None, *, pretrained: bool) -> None:
    """Refuse a `--preset`, `--weights` and `--no-pretrained` that training can't start from."""
    from kdet.models.presets import PRESETS

    discarded = weights
    if preset is not None and preset not in PRESETS:
        if not preset or not Path(preset).exists():
            raise KdetError(
                f"--preset {preset} is neither a preset nor a file. "
                f"Give one of {', '.join(PRESETS)}, or a .keras file."
            )
        _refuse_weights(weights, find_model(Path(preset)))
        discarded = preset
    if discarded and not pretrained:
        raise KdetError(
            f"--no-pretrained would discard the weights in {discarded}. Leave out one of the two."
        )
    _existing(None if weights is None else Path(weights))


def preset_or_path(preset: str) -> str:
    """A preset's name as it is, and a path in full, so that it holds from any directory."""
    from kdet.models.presets import PRESETS

    path = Path(preset).expanduser()
    is_path = preset not in PRESETS and (path.suffix or path.name != preset or path.exists())
    return str(path.absolute()) if preset and is_path else preset


def _refuse_weights(weights: Path | str | None, file: Path) -> None:
    if weights is not None:
        raise KdetError(f"--weights is for a preset, and {file} has its own. Leave it out.")


def _existing(weights: Path | None) -> Path | None:
    if weights is not None and not weights.expanduser().exists():
        raise KdetError(f"--weights {weights} does not exist. Give a file or a folder.")
    return weights and weights.expanduser()
