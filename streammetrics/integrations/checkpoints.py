"""What `torch.distributed.checkpoint` needs of a shard in a state dict."""

import json
import sys

from streammetrics.inputs.settings import Settings

_SLOT_BYTES = 13  # A gap and a count, at their widest.
_MOST_PADDED_BYTES = 1 << 25


def shard_key(rank: int) -> str:
    """Ranks' entries with equal keys are taken for copies, of which one is kept."""
    return f"shard_{rank}" if rank else "shard"


def padded(shard: bytes, settings: Settings) -> bytes:
    """A checkpoint is loaded into tensors of the same size, so give each shard the largest that its
    settings allow. A zip file may start with anything."""
    task, grid = settings.task, 2 * settings.edges.bins
    columns = task.width * max(grid, 3 * settings.layout.budget) * task.curves
    most = _SLOT_BYTES * (columns + task.outcomes + 3 * 2**16 * bool(task.columns))
    most += 16 * task.width  # The squared weights.
    most += 2 * len(json.dumps(settings.to_json())) + 4096
    wanted = "torch.distributed.checkpoint" in sys.modules and most <= _MOST_PADDED_BYTES
    return shard.rjust(most, b"\0") if wanted else shard
