import json
import os
from pathlib import Path

import pytest
from typer.main import get_command

from boxtrail import InputError
from boxtrail.cli.app import app
from boxtrail.eval.tracking import GroundTruth
from boxtrail.runtime.models.loading import resolve_model
from boxtrail.scenes.clips import write_clip

TRUTH = "2,1,0,0,10,10,1,1,1\n3,1,0,0,10,10,1,1,1\n3,2,50,0,10,10,0,7,1\n"
TRACKS = "2,5,0,0,10,10,0.9,-1,-1,-1\n3,5,0,0,10,6,0.4,-1,-1,-1\n3,6,50,0,10,10,0.9,-1,-1,-1\n"
FILES = ("--gt", "gt.txt", "--tracks", "tracks.txt")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """A command in this process, which saves a second of imports; it gives what --json prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(InputError, "shows_flags", True)
    Path("gt.txt").write_text(TRUTH)
    Path("tracks.txt").write_text(TRACKS)

    def run(*arguments, command="eval"):
        get_command(app)([command, *map(str, arguments), "--json"], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return run


def test_two_bare_files_are_enough(run, cli):
    done = cli("eval", *FILES, "--out", "report.html")
    assert done.returncode == 0
    heading, row = done.stdout.splitlines()[:2]
    assert (
        "six-case IoU" in heading and "HOTA" in heading and row.split()[:3] == ["tracks.txt", "86.7", "80.0"]
    )
    assert "last labelled frame, 3" in done.stdout
    page = Path("report.html").read_text()
    assert "Score per frame" in page and "frame 3: 60.0" in page and "frame 2:" not in page


def test_json_has_the_scores_and_the_cases(run):
    result = run(*FILES)
    assert (result["mota"], result["idf1"], result["hota"]) == pytest.approx(
        (100, 100, 100 * (12 + 7 / 3) / 19)
    )
    assert result["cases"]["1"] == {"frames": 1, "mean": 100}
    assert result["cases"]["6"] == {"frames": 2, "mean": pytest.approx(80)}
    assert result["rows"][0]["six_case_iou"] == result["six_case_iou"] == pytest.approx(260 / 3)


def test_the_length_comes_from_the_option_the_footage_or_seqinfo(run):
    write_clip(Path("clip"), seed=1, frames=8)
    Path("seqinfo.ini").write_text("[Sequence]\nseqLength=5\n")
    for extra, frames, origin in [
        ((), 5, "seqinfo.ini"),
        (("--source", "clip/img1"), 8, "video"),
        (("--frames", 10), 10, "--frames"),
    ]:
        result = run(*FILES, *extra)
        assert result["six_case_iou"] == pytest.approx(100 - 40 / frames)
        assert (result["sequences"][0]["length_from"], result["notes"]) == (origin, [])
    result = run(*FILES, "--frames", 2)
    assert result["hota"] == 100 and "after frame 2" in result["notes"][0]
    Path("seqinfo.ini").write_text("[Sequence]\nseqLength=2\n")
    with pytest.raises(InputError, match=r"gt\.txt, line 2: frame 3 is past the end"):
        run(*FILES)


def test_frames_may_count_from_zero_only_in_both_files(run):
    Path("tracks.txt").write_text("1,1,0,0,5,5\n0,1,0,0,5,5\n")
    with pytest.raises(InputError, match=r"tracks\.txt, line 2: frames are counted from 0"):
        run(*FILES)
    result = run("--gt", "tracks.txt", "--tracks", "tracks.txt")
    assert (result["frames"], result["hota"]) == (2, 100)


@pytest.mark.parametrize("row", ["{},0,{},50,40,80,-1,-1,-1,-1\n", "{},person,0,{},50,40,80\n"])
@pytest.mark.parametrize(("gt_first", "tracks_first"), [(0, 1), (1, 0)])
def test_the_user_says_which_file_counts_from_zero(run, row, gt_first, tracks_first):
    Path("gt.txt").write_text("".join(row.format(n + gt_first, 30 * n) for n in range(4)))
    Path("tracks.txt").write_text("".join(f"{n + tracks_first},1,{30 * n},50,40,80,0.9\n" for n in range(4)))
    with pytest.raises(InputError, match=f"--gt-first-frame {gt_first}"):
        run(*FILES)
    result = run(*FILES, "--gt-first-frame", gt_first)
    assert (result["frames"], result["hota"]) == (4, 100)
    assert GroundTruth.read("gt.txt", first_frame=gt_first).table.frames.tolist() == [1, 2, 3, 4]


def test_the_first_frame_is_applied_once_and_never_ignored(run):
    Path("gt.txt").write_text("0,1,0,0,5,5\n1,1,20,0,5,5\n")
    assert run("--gt", "gt.txt", "--tracks", "gt.txt", "--gt-first-frame", 0)["hota"] == 100
    with pytest.raises(InputError, match="line 1: this is frame 0, but the first frame was given as 1"):
        run(*FILES, "--gt-first-frame", 1)
    with pytest.raises(InputError, match="--gt-first-frame cannot be used"):
        run("--data", "data.yaml", "--gt-first-frame", 0)


def test_a_default_that_is_spelt_out_is_not_refused(run):
    spelt_out = "--device", "auto", "--nms", "class-aware", "--nms-iou", 0.7, "--detect-every", 1
    assert run(*FILES, *spelt_out)["hota"] == run(*FILES)["hota"]


def test_min_score_and_an_empty_result(run):
    assert run(*FILES, "--min-score", 0.5)["false_negatives"] == 1
    Path("tracks.txt").write_text("")
    result = run(*FILES, "--out", "report.html")
    assert (result["hota"], result["mota"], result["six_case_iou_without_case_1"]) == (0, 0, 0)
    assert "tracks.txt has no boxes." in result["notes"]


def test_boxes_in_other_units_are_pointed_out(run):
    Path("tracks.txt").write_text("2,5,0.1,0.1,0.2,0.2\n")
    assert "pixels of the same frame" in run(*FILES)["notes"][-1]


def test_class_names_pair_however_they_are_spelt(run):
    rows = "frame,id,x,y,w,h,class\n1,1,0,0,9,9,{}\n1,2,20,0,9,9,car\n"
    Path("gt.txt").write_text(rows.format("Traffic_Light"))
    Path("tracks.txt").write_text(rows.format("traffic light"))
    assert run(*FILES)["hota"] == 100


@pytest.mark.parametrize("labels", ["shoe\n", "boot\nshoe\n"])
def test_a_labels_file_beside_rows_with_no_class_costs_no_match(run, labels):
    Path("gt.txt").write_text("1,1,0,0,9,9,1,-1,-1,-1\n")
    Path("labels.txt").write_text(labels)
    Path("tracks.txt").write_text("frame,id,x,y,w,h,class\n1,1,0,0,9,9,shoe\n")
    assert run(*FILES)["hota"] == 100


def test_a_box_with_no_class_may_match_any(run):
    Path("gt.txt").write_text("frame,id,x,y,w,h,class\n1,1,0,0,9,9,shoe\n1,2,20,0,9,9,\n")
    Path("tracks.txt").write_text("frame,id,x,y,w,h,class\n1,1,0,0,9,9,\n1,2,20,0,9,9,shoe\n")
    assert run(*FILES)["hota"] == 100


def test_classes_counted_from_zero_do_not_take_the_wrong_names(run):
    Path("gt.txt").write_text("1,1,0,0,9,9,1,1,1\n1,2,20,0,9,9,1,0,1\n")
    Path("labels.txt").write_text("boot\nshoe\n")
    with pytest.raises(InputError, match=r"gt\.txt, line 2: the class is 0"):
        run(*FILES)


def test_a_source_that_might_never_end_is_refused(run, toy_model):
    os.mkfifo("pipe")
    for source, message in [("pipe", "record it first"), ("999", "cannot read 999")]:
        with pytest.raises(InputError, match=message):
            run("--gt", "gt.txt", "--source", source, "--model", toy_model, "--classes", "red")


def test_engines_are_compared_with_each_other(run, toy_model, toy_video):
    engines = ["openvino", "onnxruntime"]
    rows = run("--source", toy_video, "--model", toy_model, *(f"--engine={name}" for name in engines))["rows"]
    assert [(row["engine"], row["idf1"]) for row in rows] == [(name, 100) for name in engines]


def test_sequences_are_scored_each_and_combined(run):
    Path("results").mkdir()
    for name, truth in [("a", "1,1,0,0,5,5,1,0,1\n"), ("b", "1,1,0,0,5,5,1,0,1\n1,2,9,9,5,5,1,2,1\n")]:
        Path(f"set/{name}/gt").mkdir(parents=True)
        Path(f"set/{name}/gt/gt.txt").write_text(truth)
        with pytest.raises(InputError, match=rf"results has no {name}\.txt"):
            run("--gt", "set", "--tracks", "results")
        Path(f"results/{name}.txt").write_text("1,1,0,0,5,5,1,0,1\n1,2,9,9,5,5,1,2,1\n")
    result = run("--gt", "set", "--tracks", "results")
    assert [(each["sequence"], each["mota"]) for each in result["sequences"]] == [("a", 0), ("b", 100)]
    assert result["mota"] == pytest.approx(200 / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--gt", "gt.txt"), "say what to score"),
        (("--tracks", "tracks.txt"), "needs ground truth"),
        (("--source", "clip.mp4"), "nothing to score against"),
        ((*FILES, "--tracker", "trail"), "--tracker cannot be used"),
        ((*FILES, "--device", "cuda"), "--device cannot be used"),
        (("--gt", "gt.txt", "--source", "rtsp://me:secret@127.0.0.1/cam"), "^(?!.*secret).*not a URL"),
        ((*FILES, "--frames", 0), "--frames must be from 1"),
        ((*FILES, "--split", "val"), "--split cannot be used"),
        (("--data", "set.yaml", "--gt", "gt.txt"), "--gt cannot be used"),
        ((*FILES, "--out", "tracks.txt", "--overwrite"), "it is an input"),
        (("--gt", "gt.txt", "--tracks", "crowd.txt"), "more than 5,000 boxes"),
    ],
)
def test_what_cannot_be_scored_is_refused(run, arguments, message):
    Path("crowd.txt").write_text("".join(f"1,{id_},0,0,5,5\n" for id_ in range(5001)))
    with pytest.raises(InputError, match=message):
        run(*arguments)


def test_a_datasets_labels_are_never_replaced(run):
    Path("labels.json").write_text('{"images": [], "annotations": [], "categories": []}')
    with pytest.raises(InputError, match="it is an input"):
        run("--data", ".", "--out", "labels.json", "--overwrite")


@pytest.fixture(scope="module")
def clip(data):
    return data / "clips" / "TUD-Stadtmitte"


def test_an_engine_scores_as_the_files_that_it_writes(run, clip, coco_weights):
    model = ("--model", coco_weights, "--precision", "fp32")
    with pytest.raises(InputError, match="--classes person"):
        run("--source", clip, *model)
    model += ("--classes", "person")
    rows = run("--source", clip, *model, "--frames", 25, "--tracker", "bytetrack", "--tracker", "botsort")[
        "rows"
    ]
    assert [(row["tracker"], row["input_shape"]) for row in rows] == [
        ("bytetrack", [192, 256]),
        ("botsort", [192, 256]),
    ]
    assert rows[0]["hota"] > 40

    names = ["t.txt", "t.csv", "t.jsonl"]
    outputs = [f"--out={name}" for name in names]
    run(clip / "video.mp4", *model, "--tracker", "bytetrack", "--max-frames", 25, *outputs, command="track")
    for row in run("--gt", clip, "--frames", 25, *(f"--tracks={name}" for name in names))["rows"]:
        for key in ("six_case_iou", "hota", "mota", "idf1"):
            assert row[key] == pytest.approx(rows[0][key], abs=0.1)  # the files round to 0.01 px


def test_without_ground_truth_rows_are_scored_against_the_first(run, clip, coco_weights):
    arguments = ("--source", clip / "video.mp4", "--model", resolve_model(coco_weights), "--frames", 12)
    result = run(*arguments, "--imgsz", 256, "--imgsz", 160, "--out", "report.html")
    first, second = (row["hota"] for row in result["rows"])
    assert first == pytest.approx(100) and 30 < second < 99
    assert "agreement, not accuracy" in result["notes"][0]
    page = Path("report.html").read_text()
    assert "Speed against accuracy" in page and page.count("<h2>Worst frames") == 1
