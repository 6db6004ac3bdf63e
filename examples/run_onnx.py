"""Label lines of text with an exported classifier. It needs only onnxruntime and tokenizers.

python run_onnx.py news.onnx < texts.txt
"""

import json
import os
import sys

# onnxruntime reads this as it loads, and would otherwise report its use.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from tokenizers import Tokenizer

session = onnxruntime.InferenceSession(sys.argv[1])
about = json.loads(session.get_modelmeta().custom_metadata_map["kpt"])
tokenizers = {name: Tokenizer.from_str(own["tokenizer"]) for name, own in about["inputs"].items()}
for tokenizer in tokenizers.values():
    tokenizer.no_truncation()
    tokenizer.no_padding()
    # So that "<mask>" in a text stays text.
    tokenizer.encode_special_tokens = True

for line in sys.stdin:
    text, feed = " ".join(line.split()), {}
    for name, own in about["inputs"].items():
        filled = own["prefix"] + text.strip(own["strip"] + " ")
        feed[name] = tokenizers[name].encode(filled, add_special_tokens=False).ids
    if not text or not all(feed.values()):
        print(json.dumps({"prediction": None}))
        continue
    names = [output.name for output in session.get_outputs()]
    outputs = {
        name: each.tolist() for name, each in zip(names, session.run(names, feed), strict=True)
    }
    chances = dict(zip(about["classes"], outputs["probabilities"], strict=True))
    likely = [label for label, chance in chances.items() if chance > 0.5]
    prediction = likely if about["multi_label"] else max(chances, key=chances.get)
    print(json.dumps({"prediction": prediction, **outputs}))
