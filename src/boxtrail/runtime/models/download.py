"""The official YOLOv8 weights, fetched once into the cache."""

import logging
import tempfile
from pathlib import Path

from boxtrail import vendors
from boxtrail.errors import BoxtrailError
from boxtrail.export.isolation import require_export_extra
from boxtrail.files import reporting_write_errors
from boxtrail.host import cache_folder

logger = logging.getLogger(__name__)

OFFICIAL_MODELS = tuple(f"yolov8{size}" for size in "nsmlx")
_REPOSITORY = "Ultralytics/YOLOv8"
_ANSWER_SECONDS = 5


def official_weights(name: str) -> Path:
    weights = cache_folder() / "weights" / f"{name}.pt"
    if not weights.exists():
        require_export_extra(f"the model {name}")
        with reporting_write_errors(weights):
            weights.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=weights.parent) as scratch:
                _download(weights.name, scratch).replace(weights)
    return weights


def _download(filename: str, folder: str) -> Path:
    hub = vendors.load("huggingface_hub", f"downloading {filename}")
    url = hub.hf_hub_url(_REPOSITORY, filename)
    logger.info("downloading %s (AGPL-3.0); this is done once", url)
    try:
        # Asked first because it fails at once, where the download would retry for half a minute.
        hub.get_hf_file_metadata(url, token=False, timeout=_ANSWER_SECONDS)
        return Path(hub.hf_hub_download(_REPOSITORY, filename, local_dir=folder, token=False))
    except Exception as error:  # the hub raises the errors of whichever HTTP library it is built on
        raise BoxtrailError(
            f"could not download {url} ({vendors.error_line(error)}); "
            f"get the file another way, and pass --model path/to/{filename}"
        ) from error
