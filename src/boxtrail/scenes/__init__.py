"""Generated clips with exact ground truth."""

from pathlib import Path

BUNDLED_MODEL = Path(__file__).with_name("shoes.onnx")  # knows only these scenes; see docs/training.md
