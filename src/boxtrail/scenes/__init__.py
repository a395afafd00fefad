"""Generated clips with exact ground truth."""

from pathlib import Path

# It knows only these scenes. docs/reference/training.md says how it was trained.
BUNDLED_MODEL = Path(__file__).with_name("shoes.onnx")
