import json

import av

from boxtrail import defaults
from boxtrail.scenes import BUNDLED_MODEL
from boxtrail.training.held_out import HeldOutSet
from boxtrail.training.study import held_out_clips


def test_the_demo_writes_a_video_beside_an_earlier_one_and_scores_it(cli, tmp_path):
    (tmp_path / "demo.mp4").write_text("mine")
    result = json.loads(cli("demo", "--frames", 36, "--json", check=True).stdout)
    assert result["frames"] == 36 and result["fps"] > 0 and result["hota"] > 70
    assert (tmp_path / "demo.mp4").read_text() == "mine"
    with av.open(tmp_path / "demo-2.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == 36


def test_the_bundled_model_is_small_and_accurate_on_unseen_seeds(tmp_path):
    assert BUNDLED_MODEL.stat().st_size <= 7_000_000
    held_out = HeldOutSet(held_out_clips(tmp_path, 9), {1: 0}, ["shoe"])
    assert held_out.score_detector(BUNDLED_MODEL)["map50"] >= 0.95
    assert held_out.score_tracker(BUNDLED_MODEL, defaults.TRACKER, 0)["six_case_iou_without_case_1"] >= 80
