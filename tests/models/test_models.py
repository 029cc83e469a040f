"""Holds the examples, on published weights, against the packages that those come from. "make models" runs it."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import sklearn.datasets
import timm
import torch
from huggingface_hub import snapshot_download
from peft import PeftModel
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/release"
PHOTOS = sorted((Path(sklearn.datasets.__file__).parent / "images").glob("*.jpg"))
TEXTS = [
    "It's 3.14159, isn't it? WE'LL see... ١٢٣ ½ Ⅷ",
    "Съешь же ещё этих булок. Ξεσκεπάζω την ψυχοφθόρα. 天地玄黄。いろはにほへと 다람쥐 สวัสดี नमस्ते مرحبا שלום",
    "👩🏽‍🚀 🏳️‍🌈 🇯🇵 e\u0301 ﬁ \U0001d54f \ufeff\ufffd",
    "def f(x):\r\n\tif x >= 0:  # no\n        return {'a': [x**2]}\n\n\n",
    "  a\u00a0b\u2003\u2003c\u3000\u180e\u200b\u2028\u0085\x0b\x0c\x1c\x04\x00 d   ",
    "<|im_start|>user\n<|endoftext|> <|im_end",
]


def fetched(name):
    return snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])


@pytest.fixture(scope="module")
def smollm():
    return fetched("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="module")
def resnet():
    return fetched("timm/resnet18.a1_in1k")


def run(program, *arguments):
    return subprocess.run(
        [BUILD / "examples" / program, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def probe(job, **request):
    request = json.dumps({"job": job, **request}, default=str)
    done = subprocess.run(
        BUILD / "tests/examples/model_probe", input=request, check=True, stdout=subprocess.PIPE, text=True
    )
    return json.loads(done.stdout)


def furthest(what, ours, theirs):
    difference = np.abs(np.ravel(ours) - np.ravel(theirs)).max()
    print(f"\n{what}: the largest difference is {difference:.1e}")
    return difference


def timm_logits(folder, photo):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    image = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(Image.open(photo))[None]
    return image.numpy(), model(image).detach().numpy()


@pytest.mark.parametrize("photo", PHOTOS, ids=lambda path: path.name)
def test_resnet_gives_the_logits_of_timm(resnet, photo):
    _, theirs = timm_logits(resnet, photo)
    assert furthest("timm", probe("resnet", model=resnet, image=photo), theirs) < 0.01
    assert f": {theirs.argmax()} " in run("classify", "predict", photo, "--model", resnet)


def test_a_fine_tuned_resnet_loads_in_timm_and_onnx_runtime(resnet, tmp_path):
    for photo in PHOTOS:
        (tmp_path / "images" / photo.stem).mkdir(parents=True)
        for i in range(9):
            Image.open(photo).rotate(3 * i).save(tmp_path / "images" / photo.stem / f"{i}.jpg")
    out = tmp_path / "run"
    run("classify", "train", tmp_path / "images", "--model", resnet, "--out", out, "--epochs", 2, "--batch", 4)
    image, theirs = timm_logits(out, PHOTOS[0])
    assert furthest("timm, fine-tuned", probe("resnet", model=out, image=PHOTOS[0]), theirs) < 0.01
    (exported,) = onnxruntime.InferenceSession(out / "model.onnx").run(None, {"images": image})
    assert furthest("ONNX Runtime", exported, theirs) < 1e-4


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_the_tokenizer_gives_the_tokens_of_the_package(name):
    folder = snapshot_download(name, allow_patterns=["tokenizer.json"])
    draw = random.Random(0)
    mixtures = ["".join(draw.choices("".join(TEXTS), k=40)) for _ in range(2000)]
    texts = [*TEXTS, *mixtures, " " * 100_000 + "a" * 100_000, (ROOT / "docs/pytorch.md").read_text()]
    theirs = Tokenizer.from_file(f"{folder}/tokenizer.json").encode_batch(texts)
    assert probe("tokens", model=folder, texts=texts) == [encoding.ids for encoding in theirs]


def test_chat_gives_the_greedy_tokens_of_transformers(smollm):
    tokenizer = AutoTokenizer.from_pretrained(smollm)
    model = AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32)

    def greedy(inputs):
        tokens = model.generate(**inputs, max_new_tokens=48, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        return tokenizer.decode(tokens, skip_special_tokens=True) + "\n"

    for prompt in ("Once upon a time", "def fibonacci(n):\n", (ROOT / "README.md").read_text()[:2500]):
        ours = run("chat", "--model", smollm, "--raw", "--prompt", prompt, "--tokens", 48)
        assert ours == greedy(tokenizer(prompt, return_tensors="pt"))
    messages = [{"role": "user", "content": "What is a gradient? Answer in Spanish 🙂"}]
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    assert run("chat", "--model", smollm, "--prompt", messages[0]["content"], "--tokens", 48) == greedy(inputs)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_loading_takes_little_more_than_the_weights(smollm, dtype):
    peak = probe("peak", model=smollm, dtype=dtype)
    print(f"\nloading in {dtype} peaks at {peak:.2f} times the weights")
    assert peak < 1.2


def test_peft_loads_the_adapter_and_tensorboard_reads_the_metrics(smollm, tmp_path):
    out = tmp_path / "run"
    options = [
        ROOT / "docs/semantics.md",
        "--model",
        smollm,
        "--out",
        out,
        "--steps",
        12,
        "--every",
        4,
        "--context",
        64,
    ]
    options += ["--held-out", 4, "--resume"]
    # The second run is lost but for its metrics, so the third repeats its steps.
    run("finetune", *options, "--until", 4)
    shutil.copy(out / "checkpoint.safetensors", tmp_path)
    run("finetune", *options, "--until", 8)
    shutil.copy(tmp_path / "checkpoint.safetensors", out)
    run("finetune", *options)

    events = EventAccumulator(str(out))
    events.Reload()
    shown = [(event.step, event.tensor_proto.float_val[0]) for event in events.Tensors("held_out")]
    written = np.genfromtxt(out / "metrics.csv", delimiter=",", names=True)
    assert shown == [(row["step"], np.float32(row["held_out"])) for row in written]
    assert [step for step, _ in shown] == [0, 4, 8, 12]
    assert shown[-1][1] < shown[0][1]

    tokens = AutoTokenizer.from_pretrained(smollm)("The gradient of a maximum at a tie is").input_ids
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32), out)
    theirs = model(torch.tensor([tokens])).logits[0, -1].detach().numpy()
    assert furthest("PEFT", probe("llama", model=smollm, adapter=out, tokens=tokens), theirs) < 1e-3
    assert np.abs(probe("llama", model=smollm, tokens=tokens) - theirs).max() > 0.1


def test_the_command_in_the_error_converts_a_pickle(tmp_path):
    shutil.copytree(ROOT / "tests/examples/tiny_llama", tmp_path / "it's", ignore=shutil.ignore_patterns("*.safe*"))
    model = AutoModelForCausalLM.from_pretrained(ROOT / "tests/examples/tiny_llama")
    torch.save(model.state_dict(), tmp_path / "it's/pytorch_model.bin")
    chat = [BUILD / "examples/chat", "--model", tmp_path / "it's", "--prompt", "a", "--tokens", "1"]
    command = subprocess.run(chat, capture_output=True, text=True).stderr.splitlines()[-1]
    subprocess.run(command.replace("python", sys.executable, 1), shell=True, check=True)
    subprocess.run(chat, check=True, capture_output=True)
