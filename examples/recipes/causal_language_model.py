"""The logits at a position predict the next token, and Trainer's labels come unshifted."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import streammetrics as sm

metrics = sm.MulticlassMetrics(50, curves=False, class_axis=-1, ignore_label=-100)


def compute_metrics(batch, compute_result):
    metrics.update(batch.label_ids[:, 1:], batch.predictions[:, :-1])
    if compute_result:
        found = metrics.compute(metrics=["accuracy"])
        metrics.reset()
        return found
    return {}


torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_embd=32, n_layer=1, n_head=1))
rows = [{"input_ids": text, "labels": text} for text in torch.arange(48).view(8, 6)]
options = {"max_steps": 100, "learning_rate": 0.01, "report_to": "none", "use_cpu": True}
arguments = TrainingArguments("out", batch_eval_metrics=True, **options)
trainer = Trainer(model, arguments, train_dataset=rows, compute_metrics=compute_metrics)
trainer.train()

assert trainer.evaluate(rows)["eval_accuracy"] == 1  # It has learnt its text.
