"""Train a tiny BERT, built from a config, to tag made-up tokens, and evaluate it batch by batch."""

import tempfile

import torch
from transformers import BertConfig, BertForTokenClassification, Trainer, TrainingArguments

from streamf1.integrations.transformers import ComputeF1

torch.manual_seed(0)
tokens = torch.randint(1, 50, (200, 12))
tags = (tokens % 7).clamp(max=2).masked_fill(tokens < 5, -100)  # Tag 2 is the commonest; -100 is no tag.
rows = [{"input_ids": ids, "labels": labels} for ids, labels in zip(tokens, tags, strict=True)]
sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
model = BertForTokenClassification(BertConfig(num_labels=3, num_hidden_layers=1, **sizes))

with tempfile.TemporaryDirectory() as folder:
    options = {"num_train_epochs": 1, "learning_rate": 0.01, "use_cpu": True, "report_to": [], "disable_tqdm": True}
    metrics = ComputeF1()
    arguments = TrainingArguments(folder, batch_eval_metrics=True, **options)
    trainer = Trainer(model, arguments, train_dataset=rows[:150], eval_dataset=rows[150:], compute_metrics=metrics)
    trainer.train()
    scores = trainer.evaluate()
print(f"macro F1 {scores['eval_f1_macro']:.4f} on {metrics.accumulator.n_samples} rows")
