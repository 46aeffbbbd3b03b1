"""A PyTorch state dict as NumPy arrays, from a .pth or a safetensors file."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from kdet.errors import KdetError
from kdet.files import PathLike
from kdet.weights.diagnosis import damaged, identify
from kdet.weights.elements import ELEMENTS
from kdet.weights.torch_pickle import Tensor, read_tensors

# Where training scripts put the model, beside the optimizer and the epoch.
_WRAPPERS = ("model", "state_dict", "model_state_dict")
# What DataParallel and torch.compile put before every key.
_PREFIXES = ("module.", "_orig_mod.")


def read_state_dict(path: PathLike) -> dict[str, np.ndarray]:
    """The model's tensors by name, with 16-bit floats widened to float32."""
    path = Path(path).expanduser()
    kind = identify(path)
    if kind == "torch":
        state = read_tensors(path, partial(_model_tensors, path))
    elif kind == "safetensors":
        state = _read_safetensors(path)
    else:
        raise KdetError(
            f"{path} is a Keras file, not a PyTorch state dict. Pass a .pth or .safetensors file "
            "here, or open this one with kdet.load_model or model.load_weights."
        )
    if not state:
        raise KdetError(f"{path} holds no tensors. Save the model's state_dict() again.")
    for prefix in _PREFIXES * 2:
        if all(name.startswith(prefix) for name in state):
            state = {name.removeprefix(prefix): array for name, array in state.items()}
    return state


def _model_tensors(path: Path, saved: Any) -> dict[str, Tensor]:
    if isinstance(saved, dict):
        for candidate in (*(saved.get(key) for key in _WRAPPERS), saved):
            if isinstance(candidate, dict) and (tensors := _named_tensors(candidate)):
                return tensors
        found = f"has only the keys {[key[:40] for key in saved if isinstance(key, str)][:8]}"
    else:
        found = f"holds a {type(saved).__name__}"
    raise KdetError(
        f"{path} has no state dict at its top or under {', '.join(map(repr, _WRAPPERS))}: it "
        f"{found}. Save one with torch.save(model.state_dict(), 'weights.pth')."
    )


def _named_tensors(entries: dict[Any, Any]) -> dict[str, Tensor]:
    return {k: v for k, v in entries.items() if isinstance(k, str) and isinstance(v, Tensor)}


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    # safetensors.numpy has no bfloat16, so the library only checks and splits the file.
    elements = {element.safetensors_name: element for element in ELEMENTS}
    state = {}
    try:
        for name, entry in sorted(safetensors.deserialize(path.read_bytes())):
            if entry["dtype"] not in elements:
                raise KdetError(
                    f"{path}: {name!r} has the type {entry['dtype']}, which kdet does not read. "
                    "Save the weights as float32."
                )
            state[name] = elements[entry["dtype"]].decode(entry["data"]).reshape(entry["shape"])
    except (safetensors.SafetensorError, ValueError) as error:
        raise damaged(path, str(error)[:200]) from error
    return state
