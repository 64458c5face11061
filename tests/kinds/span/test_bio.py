import numpy as np

from labelkit.kinds.span.bio import decode_ranges, encode_ranges


def test_decode_ranges_reverses_encode_ranges_for_adjacent_ranges():
    first, stop = np.array([0, 2, 3, 6]), np.array([2, 3, 5, 8])
    tags = encode_ranges(first, stop, np.array([0, 0, 1, 0]), 8)
    assert tags.tolist() == [1, 2, 1, 3, 4, 0, 1, 2]
    np.testing.assert_equal(decode_ranges((tags - 1) // 2, tags % 2 == 0, np.array([0, 8])), (first, stop))


def test_decode_ranges_ends_range_at_end_of_text():
    ranges = decode_ranges(np.zeros(4, int), np.ones(4, bool), np.array([0, 3, 3, 4]))
    np.testing.assert_equal(ranges, ([0, 3], [3, 4]))
