"""The benchmark's side of probe.py."""

from pathlib import Path

PROBE = Path(__file__).with_name("probe.py")


def readings(output: str) -> dict[str, float]:
    return {name: float(value) for name, value in map(str.split, output.splitlines())}
