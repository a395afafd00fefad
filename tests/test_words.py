from boxtrail.words import listed, plural


def test_a_noun_agrees_with_its_count():
    counts = [(1, "track"), (0, "track"), (1, "class"), (2, "class"), (3, "box")]
    assert [plural(*count) for count in counts] == ["1 track", "0 tracks", "1 class", "2 classes", "3 boxes"]


def test_a_long_list_is_cut_short():
    assert (listed("abc", most=3), listed("abcde", most=3)) == ("a, b, c", "a, b, c and 2 more")
