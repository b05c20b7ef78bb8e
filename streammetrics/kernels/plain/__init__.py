"""What the kernels of the same names do, in NumPy. A few that only save time decline instead."""

from streammetrics.kernels.plain.argmax import (
    below_top,
    normalise,
    outcome_cells,
    pair_outcomes,
    row_decisions,
    top_of_planes,
    top_of_rows,
)
from streammetrics.kernels.plain.counting import (
    add_cells,
    count_binary,
    count_known,
    count_paged,
    index_scores,
    score_cells,
    sift_binary,
)
from streammetrics.kernels.plain.fingerprints import number_fingerprints, text_fingerprints
from streammetrics.kernels.plain.ranking import placement_sums, ranking_sums
from streammetrics.kernels.plain.sorting import count_runs, deal, pack, partition, unpack
from streammetrics.kernels.plain.waiting import index_waiting, meet, take_oldest

__all__ = [
    "add_cells",
    "below_top",
    "count_binary",
    "count_known",
    "count_paged",
    "count_runs",
    "deal",
    "index_scores",
    "index_waiting",
    "meet",
    "normalise",
    "number_fingerprints",
    "outcome_cells",
    "pack",
    "pair_outcomes",
    "partition",
    "placement_sums",
    "ranking_sums",
    "row_decisions",
    "score_cells",
    "sift_binary",
    "take_oldest",
    "text_fingerprints",
    "top_of_planes",
    "top_of_rows",
    "unpack",
]
