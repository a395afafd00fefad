"""The matching of greatest total gain on a sparse graph, by shortest augmenting paths.

Rows join one at a time. Every column has a price, and a row's profit is its gain less that price. A new
row takes a column, whose owner moves to another, and so on until a free column is reached or a row goes
without. Dijkstra's search finds the chain that loses least, and the prices then rise so that no row
would rather have another column.
"""

import numpy as np

from boxtrail.jit import inlined

NONE = -1
PAIR = np.dtype([("column", np.uint32), ("round", np.int32), ("gain", np.float64)], align=True)
COLUMN = np.dtype(
    [
        ("owner", np.int64),
        ("pair", np.int64),  # the owner's
        ("price", np.float64),
        # The search's own: the cheapest chain known to end here, and its last link.
        ("loss", np.float64),
        ("bidder", np.int64),
        ("bid", np.int64),
        ("reached_before", np.int64),  # links the columns reached so far
        ("settled", np.bool_),
    ],
    align=True,
)


@inlined
def assign(
    starts: np.ndarray, pairs: np.ndarray, shape: tuple[int, int], columns: np.ndarray, matches: np.ndarray
) -> None:
    """Put each row's column, or NONE, in `matches`, and each column's row and pair in `columns`.

    The pairs of row `r` are `pairs[starts[r] : starts[r + 1]]`, with gains above zero. Each round is
    solved in turn, among the rows and columns that the earlier ones left.
    """
    row_count, column_count = shape
    for index in range(column_count):
        column = columns[index]
        column.owner, column.price, column.loss, column.settled = NONE, 0.0, np.inf, False
    for row in range(row_count):
        matches[row] = NONE
    round_, more_rounds = 0, True
    while more_rounds:
        more_rounds = False
        for row in range(row_count):
            if matches[row] != NONE:
                continue
            best, best_profit = NONE, 0.0
            for index in range(starts[row], starts[row + 1]):
                pair = pairs[index]
                profit = pair.gain - columns[pair.column].price if pair.round == round_ else 0.0
                more_rounds |= pair.round > round_
                if profit > best_profit:
                    best, best_profit = index, profit
            if best == NONE:
                continue
            column = columns[pairs[best].column]
            if column.owner == NONE:  # nearly always, in tracking
                matches[row], column.owner, column.pair = pairs[best].column, row, best
            else:
                _augment(row, round_, starts, pairs, columns, matches)
        if more_rounds:
            for index in range(column_count):
                columns[index].price = 0.0 if columns[index].owner == NONE else np.inf
        round_ += 1


@inlined
def _augment(
    new_row: int, round_: int, starts: np.ndarray, pairs: np.ndarray, columns: np.ndarray, matches: np.ndarray
) -> None:
    row, row_loss = new_row, 0.0  # what the chain loses if `row` goes without
    least_loss, last_row, last_column = 0.0, new_row, NONE
    reached = NONE
    while True:
        for index in range(starts[row], starts[row + 1]):
            pair = pairs[index]
            column = columns[pair.column]
            loss = row_loss - pair.gain + column.price
            if pair.round == round_ and loss < min(column.loss, least_loss) and not column.settled:
                if column.loss == np.inf:
                    column.reached_before, reached = reached, pair.column
                column.loss, column.bidder, column.bid = loss, row, index
                if column.owner == NONE:
                    least_loss, last_column = loss, pair.column
        nearest, nearest_loss, index = NONE, least_loss, reached
        while index != NONE:
            column = columns[index]
            if column.loss < nearest_loss and not column.settled:
                nearest, nearest_loss = index, column.loss
            index = column.reached_before
        if nearest == NONE:
            break
        column = columns[nearest]
        column.settled = True
        row, row_loss = column.owner, column.loss + pairs[column.pair].gain - column.price
        if row_loss < least_loss:
            least_loss, last_row, last_column = row_loss, row, NONE

    while reached != NONE:
        column = columns[reached]
        if column.settled:
            column.price += least_loss - column.loss
        column.loss, column.settled, reached = np.inf, False, column.reached_before

    if last_column == NONE:
        last_column, matches[last_row] = matches[last_row], NONE
    while last_column != NONE:
        column = columns[last_column]
        column.owner, column.pair = column.bidder, column.bid
        vacated = matches[column.owner]
        matches[column.owner] = last_column
        last_column = vacated
