"""The C examples that need data: GPT-2 against transformers, and Fashion-MNIST's checkpoints and errors."""

import gzip
import re
import struct
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import weft


@pytest.fixture(scope="module")
def example(request):
    def run(name, *arguments, fails=False):
        program = request.config.rootpath / "build" / name
        if not program.exists():
            pytest.skip("the examples are not built")
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, check=False)
        assert done.returncode == fails, done.stderr
        return (done.stderr if fails else done.stdout).decode(errors="replace")

    return run


def write_idx(path, array):
    contents = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(contents) if path.suffix == ".gz" else contents)


@pytest.fixture
def stripes(tmp_path):
    """Noisy images in which the label is the row that is bright."""
    generator = np.random.default_rng(0)
    for part, count, suffix in [("train", 2000, ".gz"), ("t10k", 300, "")]:
        labels, images = generator.integers(0, 10, count), generator.integers(0, 128, (count, 12, 8))
        images[np.arange(count), labels] += 127
        write_idx(tmp_path / f"{part}-images-idx3-ubyte{suffix}", images)
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte{suffix}", labels)
    return tmp_path


def test_training_learns_and_resumes_bit_for_bit(example, stripes, real_device):
    def train(output, *options):
        options = "--device", real_device, "--data", stripes, "--output", stripes / output, "--epochs", 3, *options
        return re.findall(r"epoch +(\d).* loss (\S+) .* (\S+)%", example("fashion_mnist", "convnet", *options))

    whole = train("whole")
    assert train("parts", "--until", 1) + train("parts") == whole
    assert float(whole[-1][-1]) > 95
    for suffix in ["safetensors", "svg"]:
        assert (stripes / f"whole.{suffix}").read_bytes() == (stripes / f"parts.{suffix}").read_bytes()
    assert weft.load_safetensors(stripes / "whole.safetensors", "cpu")["step"].item() == 3 * (2000 // 128)
    curves = ElementTree.parse(stripes / "whole.svg").findall("{*}polyline")
    assert [len(curve.get("points").split()) for curve in curves] == [45, 45]


def test_training_refuses_damaged_data(example, stripes):
    images = stripes / "train-images-idx3-ubyte.gz"
    contents = images.read_bytes()
    for damaged in [contents[:-100], contents[:-6], contents[:500] + bytes(8) + contents[508:]]:
        images.write_bytes(damaged)
        assert f"{images} is damaged" in example(
            "fashion_mnist", "mlp", "--data", stripes, "--output", stripes / "out", fails=True
        )


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def distilgpt2(transformers):
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    return Path(pytest.importorskip("huggingface_hub").snapshot_download("distilbert/distilgpt2", allow_patterns=files))


def generated_ids(example, folder, prompt, *options):
    return [int(word) for word in example("gpt2", "--ids", *options, "--", folder, prompt).split()]


def greedy_ids(transformers, folder, prompt, count):
    ids = transformers.AutoTokenizer.from_pretrained(folder)(prompt or "<|endoftext|>", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    return model.generate(**ids, do_sample=False, max_new_tokens=count)[0, 0 if prompt else 1 :].tolist()


@pytest.mark.peers
def test_gpt2_tokenizes_as_transformers_does(example, transformers, distilgpt2):
    tokenizer = transformers.AutoTokenizer.from_pretrained(distilgpt2)
    words = [
        *("I'll", "'S", "'re", "don't", "1234567", "3.14", "a" * 19, "----------", "<|endoftext|>", "<|endof"),
        *("na\xefve", "e\u0301", "\u4f60\u597d", "\u041c\u0438\u0440", "\u0928\u092e\u0938\u094d", "\u0663\xbd\u2167"),
        *("\U0001f469\u200d\U0001f52c", "\ufeff", "\U0010ffff", "\x7f\x01\x1c\xad"),
        *(" ", " ", " ", "   ", "\t", "\n", "\r\n", "\x85", "\xa0", "\u180e", "\u2028", "\u3000"),
    ]
    generator = np.random.default_rng(0)
    characters = "".join(map(chr, generator.integers(1, 0x800, 2000)))
    for text in ["".join(generator.choice(words, 5000)), characters, Path(__file__).read_text(), "end  "]:
        assert generated_ids(example, distilgpt2, text, "--tokens", 0) == tokenizer.encode(text)
        assert example("gpt2", "--tokens", 0, "--", distilgpt2, text) == text + "\n"
    assert "not UTF-8" in example("gpt2", distilgpt2, "\udcff", fails=True)
    assert "at most 1024" in example("gpt2", distilgpt2, " a" * 1025, fails=True)


@pytest.mark.peers
def test_gpt2_generates_as_transformers_does(example, transformers, distilgpt2, real_device):
    ending = "For more information, visit www.example.com."
    for prompt in ["Alan Turing theorized that computers would", "", ending]:
        ids = generated_ids(example, distilgpt2, prompt, "--device", real_device, "--temperature", 0, "--tokens", 40)
        assert ids == greedy_ids(transformers, distilgpt2, prompt, 40)
    assert ids[-1] == 50256

    def sampled(*options):
        return generated_ids(example, distilgpt2, "Once", "--device", real_device, "--tokens", 12, *options)

    assert sampled("--seed", 1) == sampled("--seed", 1) != sampled("--seed", 2)
    assert sampled("--top-k", 1) == sampled("--temperature", 0)


@pytest.mark.peers
def test_gpt2_fills_the_context_of_a_newly_saved_model(example, transformers, distilgpt2, real_device, tmp_path):
    transformers.set_seed(0)
    config = transformers.GPT2Config(n_layer=2, n_head=3, n_embd=48, n_positions=24, initializer_range=0.5)
    transformers.GPT2LMHeadModel(config).half().save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(distilgpt2).save_pretrained(tmp_path)
    prompt = "one two three four five six seven eight nine ten, and then ten more again and again"
    ids = generated_ids(example, tmp_path, prompt, "--device", real_device, "--temperature", 0)
    assert len(ids) == 25
    assert ids == greedy_ids(transformers, tmp_path, prompt, 25 - 18)
