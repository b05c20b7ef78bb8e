"""What each of two ranks checks, under torchrun."""

import sys

import pytest
import torch
from torch import distributed
from torch.distributed import checkpoint as distributed_checkpoint

import streammetrics as sm
from streammetrics.integrations.torch import TorchMetric, all_reduce
from tests.support import KINDS, assert_close, binary, blank, cells, draw, filled


def check(rank):
    mine = slice(0, 123) if rank == 0 else slice(123, None)
    for kind in KINDS:
        y, s = draw(kind)
        local = filled(blank(kind), y[mine], s[mine])
        assert all_reduce(local) == all_reduce(local) == filled(blank(kind), y, s)
        assert cells(all_reduce(local)) == cells(filled(blank(kind), y, s))
        assert local.count == len(y[mine])

    y, s = map(torch.tensor, draw())
    assert all_reduce(binary(y, s) if rank else sm.BinaryMetrics()) == binary(y, s)
    weighted = all_reduce(binary(y[mine], s[mine], 3.0 if rank else None))
    assert_close(weighted, binary(y, s, 1 + 2 * (torch.arange(500) >= 123)))
    with pytest.raises(ValueError, match="rank 1: .* from_logits: False and True"):
        all_reduce(sm.BinaryMetrics(from_logits=rank == 1))
    with pytest.raises(ValueError, match="differ in thresholds"):
        all_reduce(sm.BinaryMetrics(thresholds=[rank]))
    alone = [distributed.new_group([member]) for member in range(2)][rank]
    assert all_reduce(binary(y, s), alone) == binary(y, s)

    metric = filled(TorchMetric(sm.BinaryMetrics()), s[mine], y[mine])
    if rank == 0:
        assert metric.local.roc_auc() == binary(y[mine], s[mine]).roc_auc()
    with torch.inference_mode():
        assert metric.compute() == binary(y, s).roc_auc()
    if rank == 1:  # Only one rank has news, and neither may answer from a cache.
        metric.update(s, y)
        metric.stream.update_on_device(y + 5, s, None, None)
    with pytest.raises(ValueError, match="rank 1: bad batches"):
        metric.compute()
    assert metric.reduced().count == 1000

    metric.persistent(True)
    checkpoint = [metric.state_dict()]
    distributed.broadcast_object_list(checkpoint, src=0)
    metric.load_state_dict(checkpoint[0])
    assert metric.reduced() == binary(y[:123], s[:123])

    model, restored = (torch.nn.ModuleList([TorchMetric(blank("binary"))]) for _ in range(2))
    filled(model[0], s[mine], y[mine])
    for member in (model, restored):
        member[0].persistent(True)
    distributed_checkpoint.save(model.state_dict(), checkpoint_id=sys.argv[2])
    state = restored.state_dict()
    distributed_checkpoint.load(state, checkpoint_id=sys.argv[2])
    restored.load_state_dict(state)
    assert (restored[0].local, restored[0].reduced()) == (model[0].local, binary(y, s))


if __name__ == "__main__":
    distributed.init_process_group(sys.argv[1])
    if sys.argv[1] == "nccl":
        torch.cuda.set_device(distributed.get_rank())
    check(distributed.get_rank())
    distributed.destroy_process_group()
    print("all checks passed")
