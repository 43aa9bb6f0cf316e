"""Put lists of candidates in the order that the scan needs."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled, ones_in
from quantrecal.neighbors.scan import BLOCK, FAR


@compiled
def sort_lists(ranks: Array, dist2: Array, counts: Array, rows: int) -> None:
    """Sort each list by rank, in place, and pad it to a whole block with `FAR`.

    A rank's place is the number of bits before its own in a bitmap, which takes no branches.
    """
    bitmap, before = np.zeros(rows // 64 + 1, np.uint64), np.empty(rows // 64 + 1, np.uint64)
    one, six, low_six = np.uint64(1), np.uint64(6), np.uint64(63)
    for row in range(len(counts)):
        count = counts[row]
        dist2[row, count : count + -count % BLOCK] = FAR
        if _in_order(ranks[row, :count]):
            continue
        given, distances = ranks[row, :count].astype(np.uint64), dist2[row, :count].copy()
        for rank in given:
            bitmap[rank >> six] |= one << (rank & low_six)
        total = np.uint64(0)
        for word in range(len(bitmap)):
            before[word] = total
            total += ones_in(bitmap[word])
        for i in range(count):
            at, lower_bits = given[i] >> six, (one << (given[i] & low_six)) - one
            place = before[at] + ones_in(bitmap[at] & lower_bits)
            ranks[row, place], dist2[row, place] = given[i], distances[i]
        bitmap[:] = 0


@compiled
def _in_order(ranks: Array) -> bool:
    falls = 0
    for i in range(len(ranks) - 1):
        falls += ranks[i] > ranks[i + 1]
    return falls == 0
