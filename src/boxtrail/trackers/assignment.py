"""The matching of greatest total gain on a sparse graph, by shortest augmenting paths.

Rows join one at a time. Every column has a price, and a row's profit is its gain less that price. A new
row takes a column, whose owner moves to another, and so on until a free column is reached or a row goes
without. Dijkstra's search finds the chain that loses least, and the prices then rise so that no row
would rather have another column.
"""

import numpy as np

from boxtrail.jit import inlined, kernel

NONE = -1
_COLUMN = np.dtype(
    [
        ("owner", np.int64),
        ("gain", np.float64),  # the owner's
        ("price", np.float64),
        # The search's own: the cheapest chain known to end here, and its last link.
        ("loss", np.float64),
        ("bidder", np.int64),
        ("bid", np.float64),
        ("settled", np.bool_),
    ],
    align=True,
)


@kernel
def assign(starts: np.ndarray, pairs: np.ndarray, column_count: int) -> np.ndarray:
    """Each row's column, or NONE. Only pairs with a gain above zero can match."""
    matches = np.empty(len(starts) - 1, np.int64)
    columns = np.empty(column_count, _COLUMN)
    reached = np.empty(column_count, np.int64)
    for index in range(column_count):
        column = columns[index]
        column.owner, column.price, column.loss, column.settled = NONE, 0.0, np.inf, False
    for row in range(len(matches)):
        best, best_profit, best_gain = NONE, 0.0, 0.0
        for index in range(starts[row], starts[row + 1]):
            pair = pairs[index]
            profit = pair.gain - columns[pair.column].price
            if profit > best_profit:
                best, best_profit, best_gain = pair.column, profit, pair.gain
        matches[row] = NONE
        if best == NONE:
            continue
        if columns[best].owner == NONE:  # nearly always, in tracking
            matches[row], columns[best].owner, columns[best].gain = best, row, best_gain
        else:
            _augment(row, starts, pairs, columns, reached, matches)
    return matches


@inlined
def _augment(
    new_row: int,
    starts: np.ndarray,
    pairs: np.ndarray,
    columns: np.ndarray,
    reached: np.ndarray,
    matches: np.ndarray,
) -> None:
    row, row_loss = new_row, 0.0  # what the chain loses if `row` goes without
    least_loss, last_row, last_column = 0.0, new_row, NONE
    reached_count = 0
    while True:
        for index in range(starts[row], starts[row + 1]):
            pair = pairs[index]
            column = columns[pair.column]
            loss = row_loss - pair.gain + column.price
            if pair.gain > 0 and loss < column.loss and not column.settled:
                if column.loss == np.inf:
                    reached[reached_count] = pair.column
                    reached_count += 1
                column.loss, column.bidder, column.bid = loss, row, pair.gain
                if column.owner == NONE and loss < least_loss:
                    least_loss, last_column = loss, pair.column
        nearest, nearest_loss = NONE, least_loss
        for index in range(reached_count):
            column = columns[reached[index]]
            if column.loss < nearest_loss and not column.settled:
                nearest, nearest_loss = reached[index], column.loss
        if nearest == NONE:
            break
        column = columns[nearest]
        column.settled = True
        row, row_loss = column.owner, column.loss + column.gain - column.price
        if row_loss < least_loss:
            least_loss, last_row, last_column = row_loss, row, NONE

    for index in range(reached_count):
        column = columns[reached[index]]
        if column.settled:
            column.price += least_loss - column.loss
        column.loss, column.settled = np.inf, False

    if last_column == NONE:
        last_column, matches[last_row] = matches[last_row], NONE
    while last_column != NONE:
        column = columns[last_column]
        column.owner, column.gain = column.bidder, column.bid
        vacated = matches[column.owner]
        matches[column.owner] = last_column
        last_column = vacated
