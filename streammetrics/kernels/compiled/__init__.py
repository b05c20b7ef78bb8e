"""The loops that Numba compiles. Nothing else imports Numba."""

from streammetrics.kernels.compiled.argmax import (
    outcome_cells,
    pair_outcomes,
    row_decisions,
    top_of_planes,
    top_of_rows,
)
from streammetrics.kernels.compiled.binary import count_binary, sift_binary
from streammetrics.kernels.compiled.columns import add_cells, score_cells
from streammetrics.kernels.compiled.fingerprints import number_fingerprints, text_fingerprints
from streammetrics.kernels.compiled.logits import below_top, normalise
from streammetrics.kernels.compiled.lookup import count_known, count_paged, index_scores
from streammetrics.kernels.compiled.ranking import placement_sums, ranking_sums
from streammetrics.kernels.compiled.sorting import count_runs, deal, pack, partition, unpack
from streammetrics.kernels.compiled.waiting import index_waiting, meet, take_oldest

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
