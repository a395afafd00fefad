"""HOTA beside the rivals on the same detections, what each of trail's ideas adds, and whether it generalises.

python benchmarks/tracker_accuracy.py              # minutes, nearly all of them the rivals'
python benchmarks/tracker_accuracy.py --no-rivals  # seconds
"""

import argparse
from dataclasses import replace

import numpy as np
from recorded import CELLS, SETS, Contender, boxtrail, load, print_header, print_row, score
from rival_trackers import RIVALS, ultralytics_file
from tracker_unseen import unseen

from boxtrail.eval.tracking import TrackingScores, combine
from boxtrail.trackers.settings import NAMED, Settings

TRAIL = NAMED["trail"]
WITHOUT = {
    "a cost for weak boxes": {"weakness_cost": 0},
    "a cost for surprise": {"surprise_cost": 0},
    "enlarged boxes": {"margin": 0},
    "vertical overlap": {"vertical_iou_weight": 0},
    "score continuity": {"score_change_cost": 0},
    "learning the usual score": {"learns_scores": False},
    "learning the noise scale": {"learns_noise_scale": False},
    "evidence that builds up": {"evidence_needed": 0},
    "keeping new tracks clear of others": {"birth_iou": np.inf},
    "the detection's share in a box": {"smoothing": 1},
    "camera motion": {"compensates_motion": False},
    "leaps": {"leap": 0},
    "a cost for a slipping bottom edge": {"footing_cost": 0},
    "a gain for older tracks": {"age_gain": 0},
    "hiding the weakest boxes of weak tracks": {"least_usual_score": 0},
    "rejoining hidden tracks": {"rejoin_reach": 0},
    "the lane's flow": {"follows_flow": False},
    "the picture's edge": {"edge_slack": np.inf},
}
RANGES = {  # of the knobs that were set by HOTA: each from off, or far too little, to far too much
    "margin": (0, 1),
    "vertical_iou_weight": (0, 1),
    "surprise_cost": (0, 0.2),
    "weakness_cost": (0, 1.5),
    "score_change_cost": (0, 0.8),
    "birth_iou": (0.3, 1),
    "evidence_needed": (0, 3),
    "smoothing": (0, 1),
    "lifetime": (0.5, 3),
}
DRAWS = 60

Results = dict[tuple[str, int], list[TrackingScores]]  # by cell, then by sequence


def run(contender: Contender) -> Results:
    return {cell: [score(contender, [sequence]) for sequence in load(*cell)] for cell in CELLS}


def hotas(results: Results) -> np.ndarray:
    return np.array([combine(results[cell]).hota for cell in CELLS])


def print_cells(name: str, cells: np.ndarray, style: str = ".1f") -> None:
    pairs = [f"{every:{style}} / {fourth:{style}}" for every, fourth in cells.reshape(-1, 2)]
    print_row(name, *pairs, f"{cells.mean():{style}}")


def compare(ours: dict[str, Results], rivals: dict[str, Results]) -> None:
    print_header("HOTA", *SETS, "mean")
    for name, results in (ours | rivals).items():
        print_cells(name, hotas(results))
    if rivals:
        print_cells("best rival", np.max([hotas(results) for results in rivals.values()], axis=0))


def count_wins(trail: Results, rivals: dict[str, Results]) -> None:
    """Sequence by sequence, against the rival that is best on the whole set."""
    wins = []
    for cell in CELLS:
        best = max((results[cell] for results in rivals.values()), key=lambda parts: combine(parts).hota)
        wins.append(sum(one.hota >= other.hota for one, other in zip(trail[cell], best, strict=True)))
    print_header("", *SETS)
    counts = zip(SETS, wins[::2], wins[1::2], strict=True)
    print_row(
        "sequences won", *(f"{every} / {fourth} of {len(load(name))}" for name, every, fourth in counts)
    )


def compare_files(rivals: dict[str, Results]) -> None:
    print_header("ours less Ultralytics'", *SETS, "mean")
    for name in ("bytetrack", "botsort"):
        difference = hotas(run(boxtrail(ultralytics_file(name)))) - hotas(rivals[f"ultralytics-{name}"])
        print_cells(f"{name}.yaml", difference, "+.2f")


def ablate(trail: Results) -> None:
    print_header("trail without", *SETS, "mean")
    for idea, changes in WITHOUT.items():
        print_cells(idea, hotas(run(boxtrail(replace(TRAIL, **changes)))) - hotas(trail), "+.1f")


def random_knobs(random: np.random.Generator) -> Settings:
    return replace(TRAIL, **{knob: random.uniform(*limits) for knob, limits in RANGES.items()})


def cross_validate() -> None:
    """Score each sequence with the random knobs that do best without it. The defaults are not among them."""
    random = np.random.default_rng(0)
    draws = [run(boxtrail(random_knobs(random))) for _ in range(DRAWS)]

    def best_without(name: str, hidden: range) -> Results:
        def merit(results: Results) -> float:
            seen = [
                [part for index, part in enumerate(parts) if cell[0] != name or index not in hidden]
                for cell, parts in results.items()
            ]
            return sum(combine(parts).hota for parts in seen if parts)

        return max(draws, key=merit)

    by_sequence, by_set = {}, {}
    for name, stride in CELLS:
        cell, indices = (name, stride), range(len(load(name)))
        by_sequence[cell] = [best_without(name, indices[index : index + 1])[cell][index] for index in indices]
        by_set[cell] = best_without(name, indices)[cell]
    print_header("knobs", *SETS, "mean")
    print_cells("chosen on the other sequences", hotas(by_sequence))
    print_cells("chosen on the other sets", hotas(by_set))
    print_cells("not chosen: the median draw", np.median([hotas(results) for results in draws], axis=0))


def compare_unseen(rivals: dict[str, Contender]) -> None:
    print_header("unseen", *NAMED, *(["best rival"] if rivals else []))
    for name, sequences in unseen().items():
        row = [f"{score(boxtrail(ours), sequences).hota:.1f}" for ours in NAMED]
        if rivals:
            hota, best = max((score(rival, sequences).hota, label) for label, rival in rivals.items())
            row.append(f"{hota:.1f}, {best}")
        print_row(name, *row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--no-rivals", action="store_true")
    contenders = {} if parser.parse_args().no_rivals else RIVALS
    ours = {name: run(boxtrail(name)) for name in NAMED}
    rivals = {name: run(contender) for name, contender in contenders.items()}
    compare(ours, rivals)
    if rivals:
        count_wins(ours["trail"], rivals)
        compare_files(rivals)
    ablate(ours["trail"])
    cross_validate()
    compare_unseen(contenders)
