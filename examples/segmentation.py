"""Train a tiny segmentation network, with unlabelled pixels ignored, and follow its mean IoU."""

import torch
from torch import nn

import streammetrics as sm

CLASSES, UNLABELLED = 4, 255


def make_batch():
    regions = torch.randint(CLASSES, (8, 4, 4))
    truth = regions.repeat_interleave(8, dim=1).repeat_interleave(8, dim=2)
    images = nn.functional.one_hot(truth, CLASSES).movedim(-1, 1) + torch.randn(8, CLASSES, 32, 32)
    truth[:, :2] = UNLABELLED
    return images, truth


torch.manual_seed(0)
network = nn.Conv2d(CLASSES, CLASSES, kernel_size=3, padding=1)
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
metrics = sm.MulticlassMetrics(CLASSES, ignore_label=UNLABELLED, from_logits=True)

for epoch in range(3):
    metrics.reset()
    for _ in range(20):
        images, truth = make_batch()
        logits = network(images)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, truth, ignore_index=UNLABELLED).backward()
        optimiser.step()
        metrics.update(truth, logits)
    print(f"epoch {epoch}: mean IoU {metrics.iou():.3f} over {metrics.count:,} pixels")
