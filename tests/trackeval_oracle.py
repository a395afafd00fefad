"""TrackEval's scores for MOTChallenge files, under Boxtrail's names. The benchmarks use it too."""

from pathlib import Path

import numpy as np
import trackeval

QUIET = {"PRINT_CONFIG": False}


def trackeval_scores(truth_folder, tracks_folder, lengths, benchmark):
    """`truth_folder` holds NAME/gt/gt.txt and `tracks_folder` NAME.txt. The last entry is "combined"."""
    tracks_folder = Path(tracks_folder)
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(truth_folder),
            "TRACKERS_FOLDER": str(tracks_folder.parent),
            "TRACKERS_TO_EVAL": [tracks_folder.name],
            "TRACKER_SUB_FOLDER": "",
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": dict(lengths),
            "BENCHMARK": benchmark,
            **QUIET,
        }
    )
    metrics = [
        trackeval.metrics.HOTA(),
        trackeval.metrics.CLEAR({**QUIET}),
        trackeval.metrics.Identity({**QUIET}),
    ]
    results = {}
    for name in lengths:
        data = dataset.get_preprocessed_seq_data(
            dataset.get_raw_seq_data(tracks_folder.name, name), "pedestrian"
        )
        results[name] = [metric.eval_sequence(data) for metric in metrics]
    results["combined"] = [
        metric.combine_sequences({name: results[name][index] for name in lengths})
        for index, metric in enumerate(metrics)
    ]
    return {name: _renamed(hota | clear | identity) for name, (hota, clear, identity) in results.items()}


def _renamed(result):
    shares = ("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "IDF1")
    counts = {
        "id_switches": "IDSW",
        "fragmentations": "Frag",
        "false_positives": "CLR_FP",
        "false_negatives": "CLR_FN",
    }
    return {key.lower(): 100 * float(np.mean(result[key])) for key in shares} | {
        ours: int(result[theirs]) for ours, theirs in counts.items()
    }
