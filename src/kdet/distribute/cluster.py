"""What `TF_CONFIG` says about this process, known before TensorFlow starts."""

import json
import os
from typing import NamedTuple

from kdet.errors import KdetError


class Cluster(NamedTuple):
    """How many workers there are, and whether this is the one that writes."""

    workers: int = 1
    is_chief: bool = True


def read_cluster() -> Cluster:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        jobs = config.get("cluster", {})
        if "ps" in jobs:
            raise KdetError("kdet does not use parameter servers. Take 'ps' out of TF_CONFIG.")
        tasks = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, ())))]
        if len(tasks) <= 1:
            return Cluster()
        own = (config["task"]["type"], int(config["task"]["index"]))
        return Cluster(len(tasks), tasks.index(own) == 0)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise KdetError(
            f"TF_CONFIG is not valid ({type(error).__name__}: {error}). It should look like "
            '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
            '"task": {"type": "worker", "index": 0}}.'
        ) from error
