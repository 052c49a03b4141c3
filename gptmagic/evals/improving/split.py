"""Sets rows aside for the test, by a seeded draw that keeps each label's share."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gptmagic.errors import OptionError
from gptmagic.wording import count

# Only the test can prove a gain, and it needs more rows than a search among a few candidates does.
_SHARE_SET_ASIDE = 0.6
_MOST_SET_ASIDE = 300
_FEWEST_INPUTS = 10  # of which six are set aside: no smaller paired test can be passed


@dataclass(frozen=True)
class Split:
    """The positions of one row for each input, since copies of a row are no further evidence.

    Any start of `search` has the labels in about their true shares.
    """

    search: Sequence[int]
    test: Sequence[int]


def split(inputs: Sequence[str], labels: Sequence[str], seed: int) -> Split:
    """Of rows with equal `inputs`, the last counts. The order of other rows changes nothing."""
    distinct = {input: at for at, input in enumerate(inputs)}
    if len(distinct) < _FEWEST_INPUTS:
        raise OptionError(
            f"improve needs at least {_FEWEST_INPUTS} labelled rows with different inputs, and got "
            f"{count(len(distinct), 'such row')}. Label more rows: a gain of 0.1 takes about 200."
        )
    drawn = [distinct[input] for input in sorted(distinct)]
    random.Random(seed).shuffle(drawn)
    by_label = _grouped(drawn, labels)
    size = min(round(len(drawn) * _SHARE_SET_ASIDE), _MOST_SET_ASIDE)
    # Even steps through the rows, label after label, give each label its share to within one row.
    ordered = [at for rows in by_label for at in rows]
    test = {ordered[(2 * step + 1) * len(ordered) // (2 * size)] for step in range(size)}
    rest = _grouped([at for at in drawn if at not in test], labels)
    depth = {at: (rank + 0.5) / len(rows) for rows in rest for rank, at in enumerate(rows)}
    return Split(sorted(depth, key=depth.__getitem__), sorted(test))


def covering(positions: Sequence[int], labels: Sequence[str], fewest: int, most: int) -> list[int]:
    """A row of each label, the common labels first, and then more rows up to the `fewest`."""
    by_label = sorted(_grouped(positions, labels), key=len, reverse=True)
    ranks = {at: rank for rows in by_label for rank, at in enumerate(rows)}
    return sorted(ranks, key=ranks.__getitem__)[: max(min(len(by_label), most), fewest)]


def _grouped(positions: Sequence[int], labels: Sequence[str]) -> list[list[int]]:
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for at in positions:
        groups[labels[at]].append(at)
    return list(groups.values())
