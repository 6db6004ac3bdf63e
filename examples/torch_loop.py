"""KnowledgeableVerbalizer in a plain torch loop, with a model straight from transformers."""

import csv
from pathlib import Path

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from kpt import KnowledgeableVerbalizer

with Path(__file__).with_name("news.csv").open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))

tokenizer = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
model = AutoModelForMaskedLM.from_pretrained("FacebookAI/roberta-base")
verbalizer = KnowledgeableVerbalizer(tokenizer, classes=sorted({row["label"] for row in rows}))

prompts = [f"A {tokenizer.mask_token} news : {row['text']}" for row in rows]
batch = tokenizer(prompts, padding=True, return_tensors="pt")
labels = torch.tensor([verbalizer.classes.index(row["label"]) for row in rows])
with torch.no_grad():
    logits = model(**batch).logits[batch["input_ids"] == tokenizer.mask_token_id]

# Refining makes new weights, so it comes before the optimizer.
verbalizer.refine(logits)
optimizer = torch.optim.AdamW(verbalizer.parameters(), lr=0.06)
for step in range(20):
    loss = torch.nn.functional.nll_loss(verbalizer(logits), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 5 == 0:
        print(f"step {step}: loss {loss.item():.3f}")

for label, words in verbalizer.describe().items():
    print(f"{label}: {', '.join(word.text for word in words[:6])}")
