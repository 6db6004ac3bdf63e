"""OpenPrompt's KPT, in its own environment: a job as JSON in, its results as JSON out."""

import json
import sys
import time

import torch
from openprompt import PromptDataLoader, PromptForClassification
from openprompt.data_utils import InputExample
from openprompt.plms import load_plm
from openprompt.prompts import KnowledgeableVerbalizer, ManualTemplate

import kpt


def predict(model, loader):
    with torch.no_grad():
        return torch.cat([model(batch) for batch in loader]).argmax(dim=1).tolist()


if __name__ == "__main__":
    job = json.load(sys.stdin)
    plm, tokenizer, _, wrapper = load_plm("roberta", job["model"])
    template = ManualTemplate(tokenizer, 'A {"mask"} news : {"placeholder": "text_a"}')

    def loader(texts):
        examples = [InputExample(text_a=text) for text in texts]
        return PromptDataLoader(
            examples,
            template,
            tokenizer=tokenizer,
            tokenizer_wrapper_class=wrapper,
            max_seq_length=128,
            batch_size=30,
        )

    words = job["words"]
    theirs = KnowledgeableVerbalizer(tokenizer, classes=list(words))
    theirs.label_words = list(words.values())
    model = PromptForClassification(plm, template, theirs).eval()
    predict(model, loader(job["texts"][:4]))
    start = time.perf_counter()
    predicted = predict(model, loader(job["texts"]))
    seconds = time.perf_counter() - start

    ours = kpt.KnowledgeableVerbalizer(tokenizer, label_words=words)
    inside = predict(PromptForClassification(plm, template, ours).eval(), loader(job["texts"][:30]))
    print("\n" + json.dumps({"seconds": seconds, "agree": sum(map(int.__eq__, inside, predicted))}))
