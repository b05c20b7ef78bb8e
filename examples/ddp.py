"""Evaluate across ranks without counting the sampler's padding.

torchrun --nproc-per-node 2 examples/ddp.py
"""

import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import streammetrics as sm
from streammetrics.integrations.torch import all_reduce

distributed.init_process_group("gloo")
rank, ranks = distributed.get_rank(), distributed.get_world_size()

torch.manual_seed(0)
labels = torch.rand(1001) < 0.3
scores = torch.sigmoid(torch.randn(1001) + 2 * labels - 1)
rows = TensorDataset(labels, scores)

metrics, seen = sm.BinaryMetrics(), 0
for y, s in DataLoader(rows, batch_size=64, sampler=DistributedSampler(rows)):
    # The sampler deals one list out to the ranks in turn, and pads that list at its end.
    position = rank + ranks * torch.arange(seen, seen + len(y))
    metrics.update(y, s, mask=position < len(rows))
    seen += len(y)

everyone = all_reduce(metrics)
if rank == 0:
    alone = sm.BinaryMetrics()
    alone.update(labels, scores)
    print(f"{everyone.count} rows; the same as in one process: {everyone == alone}")
distributed.destroy_process_group()
