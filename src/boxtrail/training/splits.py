"""Dividing videos or frames in two, in the same proportion within every group."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def stratified_split(
    items: Sequence[Item], group_of: Callable[[Item], Hashable], share: float, seed: int
) -> tuple[list[Item], list[Item]]:
    """The kept items, and about `share` of each group held out. Of two or more, neither side is empty."""
    groups = defaultdict(list)
    for index, item in enumerate(items):
        groups[group_of(item)].append(index)
    rng = random.Random(seed)
    shuffled = [
        index
        for group in rng.sample([*groups.values()], len(groups))
        for index in rng.sample(group, len(group))
    ]
    # Evenly spaced picks along the groups leave each within one item of its share, and the total exact.
    count = min(max(round(share * len(shuffled)), 1), len(shuffled) - 1)
    held = {shuffled[(2 * pick + 1) * len(shuffled) // (2 * count)] for pick in range(count)}
    return (
        [item for index, item in enumerate(items) if index not in held],
        [item for index, item in enumerate(items) if index in held],
    )
