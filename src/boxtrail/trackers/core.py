"""One tracker update, as one kernel. It follows trail's rules or those in bytetrack.py."""

import numpy as np

from boxtrail.boxes import Box, box_at, enclose
from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers import births, bytetrack, cover, flow, repeats, trail
from boxtrail.trackers.assignment import NONE, assign
from boxtrail.trackers.coverage import NOT_AT_ALL, WHOLLY, coverage
from boxtrail.trackers.kalman import box_of, warp
from boxtrail.trackers.overlaps import BinLayout, bounds, find_near, index_boxes
from boxtrail.trackers.state import PAIRS_PER_TRACK, Struct, Workspace

FULL, BAD_MOTION = -1, -2
# These keep the filter's squares and cubes within the range of a float.
_MIN_SIZE, _MAX_COORDINATE = 1e-9, 1e9  # pixels
_MIN_STEP, _MAX_STEP = 1e-6, 1e6  # seconds
_EMBEDDING_RATE = 0.1  # the weight of the newest embedding in a track's running mean
_MAX_UNWATCHED = 10.0  # seconds that a track can wait to be looked at, on top of its lifetime

Arrays = tuple[np.ndarray, ...]


@no_alloc_kernel
def step(
    work: Workspace,
    rows: np.ndarray,
    columns: Arrays,
    time: float,
    motion: np.ndarray,
    embeddings: np.ndarray,
    looked_at: np.ndarray,
    out: Arrays,
    out_start: int,
) -> int:
    """Write the tracks to `out` and return their number, or return FULL or BAD_MOTION and change nothing.

    The detections come either as `rows` or as `columns`: xyxy, scores and classes. An argument that the
    caller did not give is an empty array, or NaN. So `looked_at` has shape (0, 0) if the whole frame was
    looked at, and (0, 4) if none of it was.
    """
    scene, settings = work.scene[0], work.settings[0]
    if scene.track_count + len(rows) + len(columns[0]) > len(work.tracks):
        return FULL
    if len(motion) and not _is_valid_motion(motion):
        return BAD_MOTION
    _read_detections(work, rows, columns)
    extent = bounds(work.boxes, scene.detection_count)
    layout = index_boxes(work.bit_sets, work.boxes, scene.detection_count, extent)
    if settings.is_trail:
        trail.rate_detections(work, layout)
    grace = _predict(work.tracks, scene, settings, time)
    may_repeat = settings.is_trail and settings.skips_repeats and not looked_at.shape[1]
    if may_repeat and repeats.match_repeated(work, layout):
        _repeat_matches(work, layout)
        return _report(work, out, out_start)
    if len(motion):
        _follow_camera(work, motion)
    if looked_at.shape[1]:
        _spare_unwatched(work, looked_at, grace)
    if settings.is_trail and settings.follows_flow:
        flow.guide_new_tracks(work, layout)
    _list_pairs(work, layout, embeddings)
    assign(work.starts, work.pairs, (scene.track_count, scene.detection_count), work.columns, work.matches)
    _correct(work, layout)
    _start_tracks(work, layout)
    _extend(scene.extent, extent)
    if not settings.is_trail:
        _end_duplicates(work, layout)
    if len(embeddings):
        _update_embeddings(work, embeddings)
    return _report(work, out, out_start)


@no_alloc_kernel
def forecast(
    tracks: np.ndarray, scenes: np.ndarray, all_settings: np.ndarray, time: float, xyxy: np.ndarray
) -> None:
    """Move copies of the tracks and the scene to `time`, as `step` would, and write the boxes to `xyxy`."""
    scene, settings = scenes[0], all_settings[0]
    _predict(tracks, scene, settings, time)
    for index in range(scene.track_count):
        track = tracks[index]
        if track.is_dormant:
            cover.coast(track)
        box = box_of(track, settings.filters_aspect)
        for edge in range(4):
            xyxy[index, edge] = box[edge]
            track.velocity[edge] /= 1.0 if settings.is_trail else scene.period  # from frames to seconds


@inlined
def _extend(extent: np.ndarray, box: Box) -> Box:
    """Grow `extent` to hold the box, and return it."""
    grown = enclose((extent[0], extent[1], extent[2], extent[3]), box)
    extent[0], extent[1], extent[2], extent[3] = grown
    return grown


@inlined
def _is_valid_motion(motion: np.ndarray) -> bool:
    area = abs(motion[0, 0] * motion[1, 1] - motion[0, 1] * motion[1, 0])
    return 1e-6 < area < 1e6 and abs(motion[0, 2]) + abs(motion[1, 2]) < _MAX_COORDINATE


@inlined
def _read_detections(work: Workspace, rows: np.ndarray, columns: Arrays) -> None:
    """Keep the detections that have a real box and score enough."""
    xyxy, scores, classes = columns
    settings = work.settings[0]
    low, high = np.float32(settings.low_score), np.float32(settings.high_score)
    count = 0
    for row in range(len(rows) + len(xyxy)):
        if len(rows):
            box, score = box_at(rows, row), np.float32(rows[row, 4])
            number = rows[row, 5] if rows.shape[1] > 5 else 0.0
            has_class = abs(number) < 2.0**62
            label = np.int64(number if has_class else 0.0)
        else:
            box, score, label, has_class = box_at(xyxy, row), scores[row], classes[row], True
        detection = work.detections[count]
        detection.row, detection.label, detection.score, detection.track = row, label, score, NONE
        for edge in range(4):
            work.boxes[count, edge] = box[edge]
        is_box = (box[2] - box[0] > _MIN_SIZE) & (box[3] - box[1] > _MIN_SIZE)
        is_box &= abs(box[0]) + abs(box[1]) + abs(box[2]) + abs(box[3]) < _MAX_COORDINATE
        count += bool(is_box & has_class & ((score > low) | (score >= high)) & (score < np.inf))
    work.scene[0].detection_count = count


@inlined
def _advance_clock(scene: Struct, time: float) -> float:
    """Seconds since the last update. A time that is unknown, repeated or backwards counts as one frame."""
    # After such a time, the next may return to the old clock or carry on from the new one.
    seconds = time - (scene.time if time > scene.time else scene.stated_time)
    if seconds > 0:
        scene.time = time
    else:
        seconds = scene.period
        scene.time = time if np.isnan(scene.time) else scene.time + seconds
    scene.stated_time, scene.step = time, min(max(seconds, _MIN_STEP), _MAX_STEP)
    scene.updates += 1
    return scene.step


@inlined
def _predict(tracks: np.ndarray, scene: Struct, settings: Struct, time: float) -> float:
    """Move the tracks to `time`, and end those that have waited too long. Returns the seconds of grace."""
    last_step = scene.step
    seconds = _advance_clock(scene, np.nan if settings.counts_updates else time)
    # A slow source must not lose its tracks between two frames, so they get one and a half of its usual
    # steps on top. A single long step is an outage, and earns nothing.
    grace = 1.5 * max(scene.period, min(seconds, last_step))
    for index in range(scene.track_count):
        track = tracks[index]
        track.unseen += seconds
        track.coverage, track.ended = WHOLLY, _has_expired(track, grace)
        if settings.is_trail:
            track.is_dormant = track.lost and track.unseen - track.unwatched > cover.DORMANT_AFTER + grace
            if not track.is_dormant:
                trail.predict(track, seconds, scene)
        else:
            bytetrack.predict(track, seconds / scene.period, settings)
    return grace


@inlined
def _has_expired(track: Struct, grace: float) -> bool:
    return track.unseen - track.unwatched > track.lifetime + grace


@no_alloc_kernel
def _repeat_matches(work: Workspace, layout: BinLayout) -> None:
    """Give each track its box in a repeated picture. No track is corrected by it, or missed."""
    scene = work.scene[0]
    for index in range(scene.track_count):
        track, column = work.tracks[index], work.matches[index]
        track.column = NONE
        if column != NONE and work.detections[column].track == NONE:
            detection = work.detections[column]
            track.column, detection.track = column, index
            track.unwatched += scene.step
            trail.vote(track, detection, scene.step)
    for index in range(0 if repeats.is_stuttering(scene) else scene.track_count):
        new = work.tracks[index]
        if new.column != NONE and not new.id and births.add_evidence(work, layout, new, new.lost):
            _confirm_or_rejoin(work, new)


@inlined
def _follow_camera(work: Workspace, motion: np.ndarray) -> None:
    zoom = np.sqrt(motion[0, 0] ** 2 + motion[1, 0] ** 2), np.sqrt(motion[0, 1] ** 2 + motion[1, 1] ** 2)
    for index in range(work.scene[0].track_count):
        track = work.tracks[index]
        x, y = track.mean[0], track.mean[1]
        warp(track, motion, zoom)
        if work.settings[0].is_trail:
            cover.shift(track, track.mean[0] - x, track.mean[1] - y)


@inlined
def _spare_unwatched(work: Workspace, regions: np.ndarray, grace: float) -> None:
    """Mark the tracks outside the regions. Unless one is lost already, this step does not age it."""
    scene, settings = work.scene[0], work.settings[0]
    looked = _extend(scene.looked_extent, bounds(regions, len(regions)))
    picture = enclose(looked, (scene.extent[0], scene.extent[1], scene.extent[2], scene.extent[3]))
    for index in range(scene.track_count):
        track = work.tracks[index]
        track.coverage = coverage(box_of(track, settings.filters_aspect), regions, picture)
        if track.coverage != WHOLLY and not track.lost:
            track.unwatched = min(track.unwatched + scene.step, _MAX_UNWATCHED)
            track.ended = _has_expired(track, grace)


@inlined
def _list_pairs(work: Workspace, layout: BinLayout, embeddings: np.ndarray) -> None:
    """List the pairs that could match, with the round and gain of each."""
    scene, settings, pairs = work.scene[0], work.settings[0], work.pairs
    count = 0
    for index in range(scene.track_count):
        track, first = work.tracks[index], count
        work.starts[index] = first
        if track.ended or track.is_dormant or track.coverage == NOT_AT_ALL:
            continue
        expected = box_of(track, settings.filters_aspect)
        area = trail.search_area(track, expected, scene, settings) if settings.is_trail else expected
        nearby = find_near(work.bit_sets, layout, area, work.near)
        for place in range(nearby):
            column = work.near[place]
            detection, box = work.detections[column], box_at(work.boxes, column)
            appearance = _appearance(work.embeddings, index, embeddings, detection.row)
            if settings.is_trail:
                round_, gain = trail.match_gain(
                    track, expected, detection, box, appearance, nearby, scene, settings
                )
            else:
                round_, gain = bytetrack.match_gain(track, expected, detection, box, appearance, settings)
            pair = pairs[np.uint64(count)]
            pair.column, pair.round, pair.gain = column, round_, gain
            count += gain > 0
            if count - first == PAIRS_PER_TRACK:
                count -= 1
                pairs[_worst_pair(pairs, first, count)] = pairs[count]
    work.starts[scene.track_count] = count


@inlined
def _worst_pair(pairs: np.ndarray, first: int, last: int) -> int:
    worst = last
    for index in range(first, last):
        one, other = pairs[index], pairs[worst]
        if one.round > other.round or (one.round == other.round and one.gain < other.gain):
            worst = index
    return worst


@inlined
def _appearance(remembered: np.ndarray, index: int, embeddings: np.ndarray, row: int) -> float:
    """Similarity of embeddings, from 0 for opposite to 1 for equal. NaN if either is missing (all zeros)."""
    cosine = lengths = np.float32(0)
    for place in range(embeddings.shape[1]):
        cosine += remembered[index, place] * embeddings[row, place]
        lengths += remembered[index, place] ** 2 + embeddings[row, place] ** 2
    return (1 + float(cosine)) / 2 if lengths > 1.5 else np.nan


@inlined
def _correct(work: Workspace, layout: BinLayout) -> None:
    """Update each matched track with its detection, and mark the missed ones as lost."""
    scene, settings = work.scene[0], work.settings[0]
    for column in range(scene.detection_count):
        work.detections[column].track = work.columns[column].owner
    for index in range(scene.track_count):
        track, column = work.tracks[index], work.matches[index]
        track.column = column
        if column == NONE:
            if track.coverage == WHOLLY:
                _miss(track, scene, settings)
            continue
        detection, box = work.detections[column], box_at(work.boxes, column)
        round_ = work.pairs[work.columns[column].pair].round
        if settings.is_trail:
            trail.correct(track, detection, box, round_, scene, settings)
        else:
            bytetrack.correct(track, box, settings)
            track.label = detection.label
        track.hits, track.age = track.hits + 1, track.age + track.unseen
        was_lost, track.lifetime = track.lost, _lifetime(scene, settings)
        track.unseen, track.unwatched, track.lost = 0.0, 0.0, False
        if track.id:
            continue
        if not settings.is_trail:
            _confirm(track, scene)
        elif round_ != trail.LEAP and births.add_evidence(work, layout, track, was_lost):
            _confirm_or_rejoin(work, track)


@inlined
def _lifetime(scene: Struct, settings: Struct) -> float:
    return settings.lifetime * (scene.period if settings.counts_updates else 1.0)


@inlined
def _miss(track: Struct, scene: Struct, settings: Struct) -> None:
    if not settings.is_trail:
        track.ended |= not track.id
    elif not track.id:
        births.miss(track, scene, settings)
    elif not track.lost:
        cover.lose(track, settings)
    track.lost = True


@no_alloc_kernel
def _confirm_or_rejoin(work: Workspace, track: Struct) -> None:
    """Give a track a new id, or that of a lost track which it continues."""
    index = cover.find_hidden(work, track)
    if index == NONE:
        _confirm(track, work.scene[0])
    else:
        hidden = work.tracks[index]
        track.id, track.age, hidden.ended = hidden.id, hidden.age, True
        track.origin[0] = track.origin[1] = np.nan


@inlined
def _confirm(track: Struct, scene: Struct) -> None:
    scene.last_id += 1
    track.id = scene.last_id


@inlined
def _start_tracks(work: Workspace, layout: BinLayout) -> None:
    """Start a tentative track on each unmatched detection that scores enough."""
    scene, settings = work.scene[0], work.settings[0]
    min_score = np.float32(max(settings.high_score, settings.new_score))
    for column in range(scene.detection_count):
        detection = work.detections[column]
        if detection.track != NONE or detection.score < min_score:
            continue
        index, box = scene.track_count, box_at(work.boxes, column)
        track = work.tracks[index]
        if not settings.is_trail:
            bytetrack.start(track, box, settings)
        elif births.may_start(work, layout, column):
            trail.start(track, detection, box, scene)
        else:
            continue
        track.id, track.label, track.column, track.hits = 0, detection.label, column, 1
        track.origin[0], track.origin[1] = track.mean[0], track.mean[1]
        track.lifetime = _lifetime(scene, settings)
        track.age, track.unseen, track.unwatched, track.lost, track.ended = 0.0, 0.0, 0.0, False, False
        for place in range(work.embeddings.shape[1]):
            work.embeddings[index, place] = 0
        detection.track = index
        scene.track_count += 1
        if not settings.is_trail:
            if scene.updates == 1:
                _confirm(track, scene)
        elif births.is_confirmed_at_once(work, layout, column):
            _confirm_or_rejoin(work, track)


@inlined
def _end_duplicates(work: Workspace, layout: BinLayout) -> None:
    settings = work.settings[0]
    for index in range(work.scene[0].track_count):
        track = work.tracks[index]
        if track.lost and not track.ended:
            # A duplicate's detection covers this track's centre, and few others do.
            x, y = track.mean[0], track.mean[1]
            for place in range(find_near(work.bit_sets, layout, (x, y, x, y), work.near)):
                other = work.detections[work.near[place]].track
                if other != NONE:
                    bytetrack.end_duplicate(track, work.tracks[other], settings)


@inlined
def _update_embeddings(work: Workspace, embeddings: np.ndarray) -> None:
    """Move each matched track's embedding a little towards its detection's, and keep it a unit vector."""
    remembered = work.embeddings
    for index in range(work.scene[0].track_count):
        if work.tracks[index].column != NONE:
            row, length = work.detections[work.tracks[index].column].row, 0.0
            for place in range(remembered.shape[1]):
                remembered[index, place] += _EMBEDDING_RATE * (
                    embeddings[row, place] - remembered[index, place]
                )
                length += remembered[index, place] ** 2
            for place in range(remembered.shape[1] if length > 0 else 0):
                remembered[index, place] /= np.sqrt(length)


@inlined
def _report(work: Workspace, out: Arrays, out_start: int) -> int:
    """Write the confirmed tracks that matched, and forget those that ended."""
    scene, settings = work.scene[0], work.settings[0]
    xyxy, ids, scores, classes, indices, origins = out
    kept = reported = 0
    for index in range(scene.track_count):
        track = work.tracks[index]
        if track.ended:
            continue
        if track.id and track.column != NONE and (not settings.is_trail or trail.is_shown(track, settings)):
            row, detection = np.uint64(out_start + reported), work.detections[np.uint64(track.column)]
            box, detected = box_of(track, settings.filters_aspect), box_at(work.boxes, track.column)
            for edge in range(4):
                filtered = box[edge] - track.unseen * track.velocity[edge & 1]  # if the picture repeats
                xyxy[row, edge] = detected[edge] + settings.smoothing * (filtered - detected[edge])
            ids[row], classes[row] = track.id, track.label
            scores[row], indices[row] = detection.score, detection.row
            for axis in range(2):
                origins[row, axis] = track.origin[axis] if track.hits > 1 or track.unseen else np.nan
                track.origin[axis] = np.nan
            reported += 1
        if kept != index:
            work.tracks[kept] = track
            for place in range(work.embeddings.shape[1]):
                work.embeddings[kept, place] = work.embeddings[index, place]
        kept += 1
    scene.track_count = kept
    return reported
