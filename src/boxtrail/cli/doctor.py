"""`boxtrail doctor`."""

import json
import platform

from boxtrail.cli import options
from boxtrail.errors import BoxtrailError
from boxtrail.words import plural


def doctor(as_json: options.Json = False) -> None:
    """Show what is installed, and try each engine."""
    from dataclasses import asdict

    from boxtrail.runtime.checks.diagnosis import diagnose

    found = diagnose()
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        print(f"Python {platform.python_version()} on {platform.system()}")
        print(f"CPU: {found.processor}, {plural(found.cores, 'usable core')}")
        print(f"GPU: {', '.join(found.gpus) or 'none'}")
        print(f"Cache: {found.cache}")
        _section("Packages", {name: version or "not installed" for name, version in found.packages.items()})
        _section("Engines", {name: status.summary for name, status in found.engines.items()})
        _section("GPU engines", {name: status.summary for name, status in found.gpu_engines.items()})
        _section("Sources", {"video": found.video.summary})
        _section("Models", {".onnx": "read directly", ".pt": found.export.summary})
    if found.problems:
        raise BoxtrailError("; ".join(found.problems))


def _section(title: str, rows: dict[str, str]) -> None:
    print(f"\n{title}")
    for name, text in rows.items():
        print(f"  {name:<18}{text}")
