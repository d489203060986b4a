"""Optimal one-to-one matching on a list of candidate pairs."""

import numpy as np

from grae3dmot.core.compiled import kernel


@kernel
def best_matching(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The indices of the pairs that maximise the summed gain, each row and column used once.

    This is the Hungarian method by shortest augmenting paths. Each row also has a column of its
    own at no gain, for staying unmatched. A search visits only the pairs that it can reach, so
    scattered boxes take linear time.
    """
    row_count = column_count = 0
    for pair in range(len(rows)):
        row_count = max(row_count, rows[pair] + 1)
        column_count = max(column_count, columns[pair] + 1)
    # Each row's pairs as a linked list. Pair `len(rows) + r` is row r's own column.
    first = np.full(row_count, -1)
    following = np.full(len(rows) + row_count, -1)
    for pair in range(len(rows) - 1, -1, -1):
        if gains[pair] > 0:
            following[pair], first[rows[pair]] = first[rows[pair]], pair

    size = column_count + row_count
    row_price, column_price = np.full(row_count, 0.0), np.full(size, 0.0)
    held, holder = np.full(row_count, -1), np.full(size, -1)  # a row's column; a column's row
    chosen = np.full(row_count, -1)
    distance, reached = np.full(size, np.inf), np.full(size, -1)
    via_row, via_pair, settled = np.full(size, -1), np.full(size, -1), np.full(size, -1)
    for start in range(row_count):
        if first[start] < 0:
            continue
        row, shortest, done, count, column = start, 0.0, 0, 0, -1
        while row >= 0:
            pair = len(rows) + row
            following[pair] = first[row]
            while pair >= 0:
                own = pair >= len(rows)
                column = column_count + row if own else columns[pair]
                length = shortest - (0.0 if own else gains[pair])
                length -= row_price[row] + column_price[column]
                if settled[column] != start and length < distance[column]:
                    if distance[column] == np.inf:
                        reached[count] = column
                        count += 1
                    distance[column], via_row[column], via_pair[column] = length, row, pair
                pair = following[pair]
            for index in range(done + 1, count):
                if distance[reached[index]] < distance[reached[done]]:
                    reached[index], reached[done] = reached[done], reached[index]
            column = reached[done]
            shortest, settled[column], row = distance[column], start, holder[column]
            done += 1
        row_price[start] += shortest
        for index in range(count):
            visited = reached[index]
            if index < done - 1:
                row_price[holder[visited]] += shortest - distance[visited]
                column_price[visited] -= shortest - distance[visited]
            distance[visited] = np.inf
        while column >= 0:
            row = via_row[column]
            holder[column], chosen[row] = row, via_pair[column]
            held[row], column = column, held[row]

    count = 0
    for pair in chosen:
        if 0 <= pair < len(rows):
            chosen[count] = pair
            count += 1
    return chosen[:count]
