from importlib.util import find_spec

import numpy as np
import pytest

from boxtrail.eval.tracking import GroundTruth, combine, score_tracks
from boxtrail.formats.sequences import find_sequences
from boxtrail.formats.tables import read_boxes


@pytest.fixture(scope="module")
def compare(unavailable):
    if not find_spec("trackeval"):
        unavailable("trackeval is not installed")
    from trackeval_oracle import trackeval_scores

    def compare(truth_folder, tracks_folder, lengths, benchmark):
        ours = {
            name: score_tracks(
                GroundTruth.read(truth_folder / name / "gt" / "gt.txt"),
                read_boxes(tracks_folder / f"{name}.txt"),
                length,
            )
            for name, length in lengths.items()
        }
        ours["combined"] = combine(ours.values())
        for name, expected in trackeval_scores(truth_folder, tracks_folder, lengths, benchmark).items():
            summary = ours[name].summary()
            assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=1e-6), name

    return compare


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, fmt="%.8g", delimiter=",")
    return path


def spoil(truth, random):
    """Tracks with misses, doubles, loose boxes and changing ids, from rows of frame, id and xywh."""
    parts = []
    for share, looseness, first_id in ((0.85, 0.07, 0), (0.2, 0.15, 10**5)):
        rows = truth[random.random(len(truth)) < share, :6]
        rows[:, 1] = first_id + 100 * rows[:, 1] + (rows[:, 0] + 7 * rows[:, 1]) // 23 % 3
        rows[:, 2:] += looseness * np.tile(rows[:, 4:], 2) * random.normal(size=(len(rows), 4))
        parts.append(rows)
    rows = np.vstack(parts)
    return np.hstack([rows, np.tile([1, -1, -1, -1], (len(rows), 1))])


def test_a_swap_of_ids_by_hand(tmp_path):
    truth = [[frame, id_, 100 * id_, 0, 10, 10] for frame in range(1, 5) for id_ in (1, 2)]
    tracks = [
        [frame, id_ if frame < 4 else 3 - id_, *box] for frame, id_, *box in truth if (frame, id_) != (2, 1)
    ]
    scores = score_tracks(
        GroundTruth.read(save(tmp_path / "a", truth)), read_boxes(save(tmp_path / "b", tracks))
    )
    association = (2 * 2 / 5 + 3 * 3 / 5 + 1 / 7 + 1 / 6) / 7
    assert scores.hota == pytest.approx(100 * np.sqrt(7 / 8 * association))
    assert scores.mota == pytest.approx(100 * (1 - 3 / 8))
    assert scores.idf1 == pytest.approx(100 * 2 * 5 / 15)
    assert (scores.id_switches, scores.fragmentations) == (2, 1)
    assert scores.six_case_iou == pytest.approx(87.5)


@pytest.mark.parametrize(("name", "forgiven"), [("MOT17-02", [2, 7, 8, 12]), ("MOT20-01", [2, 6, 7, 8, 12])])
def test_only_predictions_on_distractors_are_forgiven(tmp_path, name, forgiven):
    rows = np.array([[1, label, 20 * label, 0, 10, 10, label == 1, label, 1] for label in range(1, 13)])
    truth = GroundTruth.read(save(tmp_path / name / "gt" / "gt.txt", rows))
    labelled, predicted = truth.prepare(read_boxes(save(tmp_path / "tracks.txt", rows[:, :6])))
    assert labelled.ids.tolist() == [1]
    assert sorted(set(range(1, 13)) - set(predicted.ids.tolist())) == forgiven


def test_a_file_that_counts_other_classes_has_no_distractors(tmp_path):
    path = save(tmp_path / "gt.txt", [[1, label, 20 * label, 0, 10, 10, 1, label, 1] for label in (1, 2, 7)])
    truth = GroundTruth.read(path)
    assert truth.counted.all() and not truth.distractors.any()


@pytest.mark.parametrize("benchmark_name", ["MOT17", "MOT20"])
def test_generated_crowds_score_as_in_trackeval(tmp_path, compare, benchmark_name):
    random, lengths = np.random.default_rng(0), {}
    for index in range(20):
        name, length, count = f"{benchmark_name}-{index}", 40, random.integers(1, 14)
        frames, ids = np.mgrid[1 : length + 1, 1 : count + 1].reshape(2, -1)
        corners = (
            random.uniform(0, 50, (count, 2)) + random.normal(0, 2, (length, count, 2)).cumsum(0)
        ).reshape(-1, 2)
        classes = np.where(ids == 1, 1, random.choice([1, 1, 1, 1, 2, 3, 6, 7], count)[ids - 1])
        counted = (classes == 1) & (random.random(len(ids)) < 0.95)
        truth = np.column_stack([frames, ids, corners, 30 + 0 * corners, counted, classes, counted])
        tracks = spoil(truth, random)
        # Whole frames go missing on each side, and one sequence has no tracks at all.
        save(tmp_path / name / "gt" / "gt.txt", truth[frames % 11 != 0])
        save(tmp_path / "tracks" / f"{name}.txt", tracks[(tracks[:, 0] % 7 != 0) & (index > 0)])
        lengths[name] = length + 2
    compare(tmp_path, tmp_path / "tracks", lengths, benchmark_name)


@pytest.mark.parametrize(
    ("folder", "prefixes", "benchmark_name"),
    [
        ("mot/MOT17", "MOT17", "MOT17"),
        ("mot/MOT20", "MOT20", "MOT20"),
        ("mot/DanceTrack", "dancetrack", "MOT17"),
        ("clips", "MOT16", "MOT16"),
        ("clips", ("PETS", "TUD"), "MOT15"),
    ],
)
def test_real_sequences_score_as_in_trackeval(tmp_path, data, compare, folder, prefixes, benchmark_name):
    random = np.random.default_rng(0)
    sequences = [each for each in find_sequences(data / folder) if each.name.startswith(prefixes)]
    assert sequences
    for each in sequences:
        save(tmp_path / f"{each.name}.txt", spoil(np.loadtxt(each.truth, delimiter=","), random))
    compare(data / folder, tmp_path, {each.name: each.info.length for each in sequences}, benchmark_name)
