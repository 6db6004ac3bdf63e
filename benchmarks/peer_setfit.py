"""SetFit with its defaults, in its own environment: JSON in, predictions and seconds out."""

import json
import sys
import time
from tempfile import TemporaryDirectory

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

if __name__ == "__main__":
    texts, labels, test_texts = json.load(sys.stdin)
    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    with TemporaryDirectory() as scratch:
        settings = TrainingArguments(
            scratch, save_strategy="no", report_to="none", show_progress_bar=False
        )
        trainer = Trainer(model, settings, Dataset.from_dict({"text": texts, "label": labels}))
        start = time.perf_counter()
        trainer.train()
        seconds = time.perf_counter() - start
    print("\n" + json.dumps([[str(label) for label in model.predict(test_texts)], seconds]))
