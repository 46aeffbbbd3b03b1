import json
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import kdet
from tests.distribute.compare import assert_close, assert_same_training, change_by, sgd_model
from tests.distribute.worker import train
from tests.helpers import rectangle_dataset, tiny_model

pytestmark = pytest.mark.slow
BOUND_SECONDS = 400


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, document = tmp_path_factory.mktemp("data"), {"images": [], "annotations": []}
    for number, sample in enumerate(rectangle_dataset(6)):
        Image.fromarray(sample.image).save(folder / f"{number}.png")
        document["images"].append(
            {"id": number, "file_name": f"{number}.png", "width": 64, "height": 64}
        )
        for (x, y, right, bottom), label in zip(
            sample.boxes.tolist(), sample.labels.tolist(), strict=True
        ):
            box = {"bbox": [x, y, right - x, bottom - y], "category_id": label, "image_id": number}
            document["annotations"].append(box | {"id": len(document["annotations"])})
    document["categories"] = [{"id": 0, "name": "red"}, {"id": 1, "name": "green"}]
    (folder / "annotations.json").write_text(json.dumps(document))
    return folder


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    model = sgd_model()
    training = change_by(lambda model: train(model, data, tmp_path_factory.mktemp("alone")), model)
    return training, [one.scores for one in model.detect(kdet.load_dataset(data))]


def run_workers(*commands):
    """Each command's exit status and error output, as a worker on loopback."""
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}
    workers = []
    for index, command in enumerate(commands):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        options = {
            "env": os.environ | {"TF_CONFIG": config},
            "stderr": subprocess.PIPE,
            "text": True,
        }
        workers.append(subprocess.Popen([sys.executable, "-m", *map(str, command)], **options))
    try:
        errors = [worker.communicate(timeout=BOUND_SECONDS)[1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    return [worker.returncode for worker in workers], errors


def scripts(data, folder, *fatal_epoch):
    """The workers share no folder."""
    for name in ("chief", "other"):
        (folder / name).mkdir(exist_ok=True)
    module = "tests.distribute.worker"
    return (module, data, folder / "chief"), (module, data, folder / "other", *fatal_epoch)


def results(folder):
    return [pickle.loads((folder / n / "results.pickle").read_bytes()) for n in ("chief", "other")]


def test_two_workers_equal_one_device(data, alone, tmp_path):
    statuses, errors = run_workers(*scripts(data, tmp_path))
    assert statuses == [0, 0], errors
    shards = ([0, 1, 2], [3, 4, 5])
    for (training, found, read), shard in zip(results(tmp_path), shards, strict=True):
        assert_same_training(training, alone[0])
        np.testing.assert_allclose(np.concatenate(found), np.concatenate(alone[1]), atol=1e-4)
        assert read == shard
    assert (tmp_path / "chief/run/model.keras").exists() and not (tmp_path / "other/run").exists()


def test_a_killed_worker_ends_the_job_and_a_restart_resumes(data, alone, tmp_path):
    statuses, errors = run_workers(*scripts(data, tmp_path, 2))
    assert statuses == [1, -9] and "Lost contact with another worker" in errors[0], errors
    statuses, errors = run_workers(*scripts(data, tmp_path))
    assert statuses == [0, 0] and "after epoch 2 of 3" in errors[0], errors
    for (history, change, _), _, _ in results(tmp_path):
        assert history["loss"] == pytest.approx(alone[0][0]["loss"][2:], rel=1e-4)
        assert_close(change, alone[0][1])


def test_workers_stop_together_and_notice_differences():
    statuses, errors = run_workers(*[["tests.distribute.quarrel"]] * 2)
    assert statuses == [0, 0], errors


def test_the_command_line_trains_and_resumes(data, tmp_path):
    tiny_model().save(tmp_path / "tiny.keras")
    command = ["kdet", "train", data, "--out", tmp_path / "run"]
    for flags in (
        ["--preset", tmp_path / "tiny.keras", "--epochs", 1],
        ["--resume", "--epochs", 2],
    ):
        statuses, errors = run_workers(command + flags, command + flags)
        assert statuses == [0, 0] and "Using 2 workers" in errors[0], errors
    assert len(json.loads((tmp_path / "run/history.json").read_text())["epochs"]) == 2
