"""Log three read-outs from one update in Lightning."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection

import streammetrics as sm
from streammetrics.integrations.torch import TorchMetric


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(10, 1)
        template = sm.BinaryMetrics(from_logits=True)
        readouts = ("roc_auc", "average_precision", "f1")
        self.metrics = MetricCollection({name: TorchMetric(template, name) for name in readouts})

    def training_step(self, batch):
        features, labels = batch
        logits = self.layer(features)[:, 0]
        self.metrics.update(logits, labels)
        self.log_dict(self.metrics, on_step=False, on_epoch=True)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


if __name__ == "__main__":
    torch.manual_seed(0)
    features = torch.randn(2048, 10)
    labels = (features[:, 0] + torch.randn(2048) > 0).float()
    trainer = lightning.Trainer(max_epochs=3, logger=False, enable_checkpointing=False)
    trainer.fit(Classifier(), DataLoader(TensorDataset(features, labels), batch_size=128))
    print({name: round(value.item(), 3) for name, value in trainer.callback_metrics.items()})
