"""With batch_eval_metrics=True, Hugging Face's Trainer hands over batches and keeps no logits."""

import torch
from sklearn.metrics import roc_auc_score
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import streammetrics as sm

metrics = sm.MulticlassMetrics(3, from_logits=True)


def compute_metrics(batch, compute_result):
    metrics.update(batch.label_ids, batch.predictions)
    if compute_result:
        found = metrics.compute(metrics=["roc_auc", "f1", "mcc"])
        metrics.reset()
        return found
    return {}


torch.manual_seed(0)
size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 50}
model = BertForSequenceClassification(BertConfig(num_labels=3, initializer_range=1.0, **size))
tokens, labels = torch.randint(50, (100, 8)), torch.randint(3, (100,))
rows = [{"input_ids": x, "labels": y} for x, y in zip(tokens, labels, strict=True)]
arguments = TrainingArguments("out", batch_eval_metrics=True, report_to="none", use_cpu=True)
found = Trainer(model, arguments, eval_dataset=rows, compute_metrics=compute_metrics).evaluate()

scores = model(tokens).logits.detach().double().softmax(1)
assert abs(found["eval_roc_auc"] - roc_auc_score(labels, scores, multi_class="ovr")) < 1e-3
