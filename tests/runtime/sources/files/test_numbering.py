import itertools

from hypothesis import given
from hypothesis import strategies as st

from boxtrail.runtime.sources.files.numbering import FrameNumbers

STAMPS = st.lists(st.integers(1, 5000), min_size=1, max_size=60).map(lambda s: list(itertools.accumulate(s)))


def numbered(stamps, shown, is_damaged, hole_before=None):
    numbers, found = FrameNumbers(40), []
    for stamp in stamps:
        if stamp == hole_before:
            numbers.note_hole()
        numbers.add_packet(stamp, stamp)
        if stamp in shown:
            found.append(numbers.next(stamp, is_damaged))
    return found


@given(STAMPS, st.sets(st.integers(1, 59)))
def test_packets_without_a_frame_count_only_in_a_damaged_file(stamps, unshown):
    kept = [index for index in range(len(stamps)) if index not in unshown]
    shown = {stamps[index] for index in kept}
    assert numbered(stamps, shown, is_damaged=True) == [index + 1 for index in kept]
    assert numbered(stamps, shown, is_damaged=False) == list(range(1, len(kept) + 1))


@given(st.integers(2, 50), st.integers(1, 500), st.sampled_from([40, 100, 333]))
def test_a_hole_is_counted_at_the_usual_rate_whatever_the_header_says(before, lost, step):
    kept = [*range(before), *range(before + lost, before + lost + 20)]
    stamps = [index * step for index in kept]
    assert numbered(stamps, stamps, True, hole_before=stamps[before]) == [index + 1 for index in kept]
