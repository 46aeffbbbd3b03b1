"""Keeps a run folder up to date while a model trains. Imports Keras, so commands import it late."""

import math
from pathlib import Path
from typing import Any

import keras

from kdet.cli.folders import HISTORY_FILE, MODEL_FILE, check_no_run
from kdet.cli.output import to_json
from kdet.files import write_text


class RunRecorder(keras.callbacks.Callback):
    """After each epoch, saves the model if it is the best by val_mAP, and then the history."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        super().__init__()
        self._folder, self._settings = folder, settings
        self._epochs: list[dict[str, float]] = []
        self.best: dict[str, float] = {}

    @property
    def history(self) -> dict[str, Any]:
        """What history.json holds."""
        return {"settings": self._settings, "best": self.best, "epochs": self._epochs}

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if not self._epochs:
            check_no_run(self._folder)  # another run may have taken it during the first epoch
        figures = {name: float(value) for name, value in (logs or {}).items() if value is not None}
        record = {"epoch": epoch + 1, **figures}
        self._epochs.append(record)
        # On a tie the later epoch wins, as when mAP is still 0 or there is none.
        if _merit(record) >= _merit(self.best):
            self.model.save(self._folder / MODEL_FILE)
            self.best = record
        write_text(self._folder / HISTORY_FILE, to_json(self.history))


def _merit(record: dict[str, float]) -> float:
    score = record.get("val_mAP", math.nan)
    return -math.inf if math.isnan(score) else score
