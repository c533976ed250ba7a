"""Downloads the files that the example reads from a model on Hugging Face, and prints their folder."""

import sys

from huggingface_hub import snapshot_download

print(snapshot_download(sys.argv[1], allow_patterns=["config.json", "model.safetensors", "tokenizer.json"]))
