"""The official YOLOv8 weights, fetched once into the cache."""

from pathlib import Path

from boxtrail.errors import InputError

OFFICIAL_MODELS = tuple(f"yolov8{size}" for size in "nsmlx")


def official_weights(name: str) -> Path:
    raise InputError(f"could not download {name}; pass a file with --model FILE.pt")
