"""Limits on input, set above real use. docs/limits.md lists them."""

from boxtrail.errors import InputError

MAX_FRAME_PIXELS = 1 << 27  # 16K video has 133 million
MAX_BOXES_IN_FRAME = 5_000  # boxes that all overlap cost the square of their number
MAX_BOX_FILE_BYTES = 1 << 30
MAX_DATASET_FILE_BYTES = 2 << 30  # a file that covers a whole dataset
MAX_LABEL_FILE_BYTES = 16 << 20
MAX_YAML_VALUES = 200_000  # ImageNet-21k's class names need 44,000
MAX_YAML_DEPTH = 50


def check_frame_size(name: object, height: int, width: int) -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise frame_too_large(f"{name}, at {width}x{height},")


def frame_too_large(name: object) -> InputError:
    return InputError(
        f"{name} has more than {MAX_FRAME_PIXELS:,} pixels, the limit for a frame; scale it down"
    )
