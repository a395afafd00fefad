"""`boxtrail track --show`, from end to end."""

import json
import os
import re
import signal
import subprocess
import sys

import toys
from watched import ANY_PORT, PATIENCE, events, request, stall, view


def test_a_run_can_be_watched_and_interrupted(toy_model, tmp_path):
    scenes = [toys.scene((1, 1, toys.RED))] * 25 * PATIENCE
    video = toys.write_video(tmp_path / "red.mp4", scenes, options={"preset": "ultrafast"})
    command = [sys.executable, "-m", "boxtrail", "track", f"door={video}", f"yard={video}", "--realtime"]
    command += ["--model", toy_model, "--line", "gate=90,0,90,128", "--out", "{source}.jsonl"]
    command += ["--show", "--listen", ANY_PORT]
    environment = {**os.environ, "BOXTRAIL_TOKEN": ""}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as run:
        try:
            url = next(found[1] for line in run.stderr if (found := re.match(r"Watch at (\S+)", line)))
            stream, records = events(request(url, "/events")), {}
            while len(records) < 2:
                if (record := next(stream)[1])["tracks"]:
                    records[record["source"]] = record
            figures, pictures = view(url)
            metrics = request(url, "/metrics").read().decode()
            with stall(url, "/events"):
                run.send_signal(signal.SIGINT)
                assert list(stream)[-1] == ("end", {})
                assert run.wait(PATIENCE) == 130
        finally:
            run.kill()
        assert "Traceback" not in run.stderr.read()

    assert [(source["name"], source["state"], source["counts"]) for source in figures["sources"]] == [
        (name, "live", {"gate": {"left": 0, "right": 0}}) for name in ("door", "yard")
    ]
    blue, _, red = pictures[1][240, 240]
    assert red > 200 and blue < 50
    assert 'boxtrail_tracks{source="yard"} 1.0' in metrics
    for name, record in records.items():
        assert record in map(json.loads, (tmp_path / f"{name}.jsonl").read_text().splitlines())
