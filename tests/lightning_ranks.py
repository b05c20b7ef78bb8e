"""A Lightning fit on two ranks, under torchrun. The scores are the data's, so all runs agree."""

import sys

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection

import streammetrics as sm
from streammetrics.integrations.torch import TorchMetric
from tests.support import binary, draw

Y, S = map(torch.tensor, draw(rows=400))
USER = torch.arange(400) // 40  # Each one has rows on both ranks.
READOUTS = ("roc_auc", "average_precision", "count")


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.metrics = MetricCollection(
            {name: TorchMetric(sm.BinaryMetrics(), name) for name in READOUTS}
        )
        self.validation = TorchMetric(sm.BinaryMetrics())
        self.per_user = TorchMetric(sm.Segments(sm.BinaryMetrics()))
        self.logged = []

    def training_step(self, batch):
        self.metrics.update(*batch[:2])
        self.log_dict(self.metrics, on_step=False, on_epoch=True)
        return self.weight.square().sum()

    def validation_step(self, batch):
        self.per_user.update(*batch[:2], key=batch[2])
        self.log("per_user", self.per_user)
        self.validation(*batch[:2])
        self.log("validation", self.validation)

    def on_train_epoch_end(self):
        self.logged.append(
            {name: value.item() for name, value in self.trainer.callback_metrics.items()}
        )

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(epochs, callbacks=(), checkpoint=None):
    model, loader = Model(), DataLoader(TensorDataset(S, Y, USER), batch_size=20)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=epochs,
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=bool(callbacks),
        callbacks=list(callbacks),
    )
    trainer.fit(model, loader, loader, ckpt_path=checkpoint)
    trainer.strategy.barrier()
    return model.logged


if __name__ == "__main__":
    folder, single = sys.argv[1], binary(Y, S).compute()
    expected = {name: single[name] for name in READOUTS} | {"validation": single["roc_auc"]}
    expected["per_user"] = sum(map(roc_auc_score, Y.split(40), S.split(40))) / 10
    savers = [
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1),
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=4),
    ]
    assert fit(2, savers) == [pytest.approx(expected)] * 2
    assert fit(3, checkpoint=f"{folder}/epoch=0.ckpt") == [pytest.approx(expected)] * 2
    interrupted, following = fit(2, checkpoint=f"{folder}/step=4.ckpt")
    assert interrupted["count"] == 400 - 4 * 2 * 20
    assert following == pytest.approx(expected)
    print("all checks passed")
