"""The `kdet` command. Commands import what they need when they run, so `--help` is instant."""

from kdet.cli.app import main

__all__ = ["main"]
