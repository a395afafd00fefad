"""A track's class for counts, objects and the summary: the label that it has in the most frames."""

import numpy as np

from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers.state import Struct

_CANDIDATES = 4  # the vote is exact up to this many different labels
# trail reports a new label about half a second late, and three frames at least. The old label gains those
# frames and the new one loses them, so the new one is owed twice as many.
_LATE_SECONDS, _LEAST_LATE_VOTES = 1.0, 6

VOTE = np.dtype(
    [
        ("labels", np.int64, (_CANDIDATES,)),  # the leader is first
        ("counts", np.int64, (_CANDIDATES,)),
        ("last_label", np.int64),
        ("label_changes", np.int64),
        ("frames", np.int64),
        ("first_time", np.float64),
    ]
)


@inlined
def cast_vote(vote: Struct, label: int, is_first: bool, time: float) -> int:
    """Add one frame's label, and return the track's class. A new label replaces the weakest candidate."""
    if is_first:
        vote.last_label, vote.label_changes, vote.frames, vote.first_time = label, 0, 0, time
        for place in range(_CANDIDATES):
            vote.labels[place], vote.counts[place] = label, 0
    place = 0
    if label != vote.labels[0]:
        place = 1
        for other in range(2, _CANDIDATES):
            is_better = vote.labels[other] == label or vote.counts[other] < vote.counts[place]
            if vote.labels[place] != label and is_better:
                place = other
        if vote.labels[place] != label:
            vote.labels[place], vote.counts[place] = label, 0
    vote.counts[place] += 1
    vote.label_changes += label != vote.last_label
    vote.last_label, votes = label, vote.counts[place]
    if votes > vote.counts[0]:
        vote.counts[0], vote.counts[place] = votes, vote.counts[0]
        vote.labels[0], vote.labels[place] = label, vote.labels[0]
    frame_rate = vote.frames / max(time - vote.first_time, 1e-6)
    late_votes = max(np.rint(_LATE_SECONDS * frame_rate), _LEAST_LATE_VOTES)
    vote.frames += 1
    has_taken_over = vote.label_changes == 1 and votes + min(votes, late_votes) > vote.counts[0]
    return label if has_taken_over else vote.labels[0]


@no_alloc_kernel
def vote_on_rows(
    tracks: np.ndarray, labels: np.ndarray, times: np.ndarray, votes: np.ndarray, classes: np.ndarray
) -> None:
    """Fill `classes`, by track, from rows in the order of their frames. `votes` must start as zeros."""
    for row in range(len(tracks)):
        vote = votes[tracks[row]]
        classes[tracks[row]] = cast_vote(vote, labels[row], vote.counts[0] == 0, times[row])
