"""Write small checkpoints with torch, and torch's own reading of each as .npz, into a folder.

tests/weights/samples is this script's output.
"""

import sys
import warnings
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file


def awkward_tensors():
    base = torch.randn(4, 6)
    state = OrderedDict(
        base=base,
        tied=base,
        transposed=base.t(),
        window=base[1:3, 2::2],
        expanded=base[2, :1].expand(3, 2),
        channels_last=torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last),
        scalar=torch.tensor(7),
        empty=torch.zeros(0, 3),
        parameter=torch.nn.Parameter(torch.randn(2)),
    )
    for name in ("float64", "float16", "bfloat16", "int32", "int16", "int8", "uint8", "bool"):
        state[name] = (torch.rand(5) * 100).to(getattr(torch, name))[1:]
    return state


def training_checkpoint():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 3)).square().sum().backward()
    optimizer.step()
    saved = {
        "epoch": 3,
        "best": torch.tensor(0.5),
        "classes": ["dog", "Müller"],
        "optimizer": optimizer.state_dict(),
        "model": torch.nn.DataParallel(model).state_dict(),
    }
    return model, saved


def save_expected(state, path):
    def widened(tensor):
        return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor

    np.savez(path, **{name: widened(tensor.detach()).numpy() for name, tensor in state.items()})


def main(folder):
    torch.manual_seed(0)
    state = awkward_tensors()
    model, checkpoint = training_checkpoint()
    save_expected(state, folder / "tensors.npz")
    save_expected(model.state_dict(), folder / "checkpoint.npz")
    for name, is_zip in (("zip", True), ("older", False)):
        options = {"_use_new_zipfile_serialization": is_zip}
        torch.save(state, folder / f"tensors_{name}.pth", **options)
        torch.save(checkpoint, folder / f"checkpoint_{name}.pth", **options)
        torch.save(checkpoint, folder / f"checkpoint_{name}4.pth", pickle_protocol=4, **options)
    separate = {name: tensor.detach().contiguous().clone() for name, tensor in state.items()}
    save_file(separate, folder / "tensors.safetensors", metadata={"format": "pt"})


def write_programs(folder):
    """Not among the samples, since these record torch's source code and its paths."""
    warnings.simplefilter("ignore")
    module = torch.nn.Linear(1, 1)
    torch.save(module, folder / "module_zip.pth")
    torch.save(module, folder / "module_older.pth", _use_new_zipfile_serialization=False)
    torch.jit.script(module).save(folder / "script.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    if "--programs" in sys.argv:
        write_programs(Path(sys.argv[1]))
