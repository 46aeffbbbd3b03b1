"""Test AP and time of `kdet train`, beside a light torchvision recipe's 8 epochs.

kdet's time runs from the command's start to its exit, with validation and checkpoints. The peer's
is its training loop alone. Both are scored by the same code, which equals pycocotools.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import kdet
from benchmarks.comparing import run_peer
from kdet.evaluation.coco import score

Result = tuple[float, dict[str, float | None]]  # seconds, and the COCO figures


def kdet_result(data: str, folder: Path, flags: list[str]) -> Result:
    command = [sys.executable, "-m", "kdet"]
    start = time.perf_counter()
    subprocess.run(
        [*command, "train", data, "--out", folder, *flags], check=True, stdout=sys.stderr
    )
    seconds = time.perf_counter() - start
    evaluate = [*command, "evaluate", folder, data, "--split", "test", "--json"]
    return seconds, json.loads(subprocess.check_output(evaluate))


def peer_result(data: str, file: Path, seed: int) -> Result:
    splits = {split: kdet.load_dataset(data, split) for split in ("train", "test")}
    listing = {
        name: [
            {"path": str(one.path), "boxes": one.boxes.tolist(), "labels": one.labels.tolist()}
            for one in split
        ]
        for name, split in splits.items()
    }
    classes = splits["test"].classes
    file.write_text(json.dumps(listing | {"classes": len(classes)}))
    result = run_peer("torchvision_recipe.py", {"file": str(file), "seed": seed})
    found = [
        SimpleNamespace(**one | {"labels": np.array(one["labels"], int) - 1})
        for one in result["found"]
    ]
    return result["seconds"], score(splits["test"], found, classes).figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set with train, val and test splits")
    parser.add_argument("--runs", nargs="+", default=["peer", "default"], help="or kdet's epochs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep kdet's runs")
    options = parser.parse_args()
    print("| Run | AP | AP50 | Seconds | Of the peer's time |\n|---|---|---|---|---|")
    peer_seconds = None
    with tempfile.TemporaryDirectory() as scratch:
        for run in options.runs:
            place = (options.keep or Path(scratch)) / run
            if run == "peer":
                seconds, figures = peer_result(options.data, Path(scratch, run), options.seed)
                peer_seconds = seconds
            else:
                flags = ["--seed", str(options.seed), *(["--epochs", run] if run.isdigit() else [])]
                seconds, figures = kdet_result(options.data, place, flags)
            share = f"{seconds / peer_seconds:.2f}" if peer_seconds else ""
            cells = [
                run,
                f"{figures['mAP']:.3f}",
                f"{figures['mAP50']:.3f}",
                f"{seconds:.0f}",
                share,
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
