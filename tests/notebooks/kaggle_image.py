"""A new environment with Kaggle's packages and without kdet, made in a second from links."""

import json
import subprocess
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PINS = Path(__file__).parents[1] / "kaggle-requirements.txt"
SITE = "lib/python3.12/site-packages"


def make_image(donor: Path, folder: Path) -> Path:
    """Borrow the pinned packages and what they need from `donor`, and return the new Python."""
    subprocess.run(
        [donor / "bin/python", "-m", "venv", "--without-pip", folder / "env"], check=True
    )
    # Outside the environment, where pip never uninstalls, so that the donor can come to no harm.
    links = folder / "packages"
    links.mkdir()
    records = (package.read_text("RECORD") for package in _needed(donor / SITE))
    tops = {row.split(",")[0].split("/")[0] for record in records for row in record.splitlines()}
    for top in tops - {"..", "__pycache__"}:
        (links / top).symlink_to(donor / SITE / top)
    (folder / "env" / SITE / "image.pth").write_text(
        f"import site; site.addsitedir({str(links)!r})"
    )
    return folder / "env/bin/python"


def versions(python: Path) -> dict[str, str]:
    listing = subprocess.check_output([python, "-I", "-m", "pip", "list", "--format=json"])
    return {canonicalize_name(row["name"]): row["version"] for row in json.loads(listing)}


def _needed(site: Path) -> list[metadata.Distribution]:
    held = {canonicalize_name(d.name): d for d in metadata.distributions(path=[str(site)])}
    lines = [line for line in PINS.read_text().splitlines() if line and not line.startswith("#")]
    waiting, seen = [(line, "") for line in ["pip", *lines]], set()
    while waiting:
        line, asked_extra = waiting.pop()
        need = Requirement(line)
        place = {"extra": asked_extra, "python_version": "3.12", "python_full_version": "3.12.0"}
        if need.marker is None or need.marker.evaluate(place):
            name = canonicalize_name(need.name)
            for extra in ("", *need.extras):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    waiting += [(further, extra) for further in held[name].requires or ()]
    return [held[name] for name in {name for name, _ in seen}]
