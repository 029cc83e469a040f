"""Writes tiny_llama/: a model of random weights, an adapter, two tokenizers, and what Hugging Face's packages give.

Needs transformers and peft. The model has every setting that SmolLM2 lacks.
"""

import json
import shutil
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

FOLDER = Path(__file__).parent / "tiny_llama"
TEXTS = [
    "The tape's last node isn't the first; THEY'LL see 1234567 or ٣٤½ of them.",
    "Привет, мир! Γειά σου. 你好，世界。こんにちは 안녕 नमस्ते مرحبا",  # noqa: RUF001
    "👩‍👩‍👧 🇫🇷 e\u0301 \u00a0\u2003\u180e x\u200b\u0085y  \t\r\n\n  z   ",
    "for (int i = 0; i < n; ++i) {\n\t\tsum += x[i];  // aaaaaaaaa\n}\n",
    "<|im_start|> the<|eot_id|><|im_ and <tool>s",
    "",
]
CHATML = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nBe brief.<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}"
)
HEADERS = (
    '{% set date_string = "1 Jan 2025" %}{{ bos_token }}<|start_header_id|>system<|end_header_id|>\n\n'
    "Cutting Knowledge Date: May 2024\nToday Date: {{ date_string }}\n\n<|eot_id|>{% for m in messages %}"
    "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>{% endfor %}"
    "<|start_header_id|>assistant<|end_header_id|>{{ '\\n\\n' }}"
)
MARKS = ["<s>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
MESSAGES = [{"role": role, "content": "the first "} for role in ("user", "assistant", "user")]


def write_tokenizer(folder, splitter, template, whole_words):
    tokenizer = Tokenizer(models.BPE(ignore_merges=whole_words))
    bytes_step = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not whole_words)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([splitter, bytes_step])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=330, special_tokens=MARKS, initial_alphabet=bytes_step.alphabet())
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.add_tokens(["<tool>"])
    if whole_words:
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    wrapper = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", chat_template=template)
    conversation = wrapper.apply_chat_template(MESSAGES, return_dict=False)
    expected = {"texts": {text: tokenizer.encode(text).ids for text in TEXTS}, "conversation": conversation}
    (folder / "expected.json").write_text(json.dumps(expected))
    return tokenizer


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    tokenizer = write_tokenizer(FOLDER, pre_tokenizers.Digits(individual_digits=True), CHATML, False)
    words = Regex(r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|\s*[\r\n]+|\s+(?!\S)")
    write_tokenizer(FOLDER / "other_tokenizer", pre_tokenizers.Split(words, "isolated"), HEADERS, True)

    torch.manual_seed(0)
    rope = {"rope_type": "llama3", "rope_theta": 100, "factor": 4.0, "original_max_position_embeddings": 32}
    sizes = {"hidden_size": 12, "intermediate_size": 10, "head_dim": 8, "vocab_size": 332, "num_hidden_layers": 2}
    config = LlamaConfig(
        **sizes,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=1024,
        attention_bias=True,
        mlp_bias=True,
        eos_token_id=2,
        rope_parameters=rope | {"low_freq_factor": 1.0, "high_freq_factor": 4.0},
    )
    model = LlamaForCausalLM(config).to(torch.bfloat16)
    for weight in model.parameters():
        weight.data.normal_(0, 0.5)
    model.model.norm.weight.data.uniform_(1.5, 2.5)  # so that training can make a token likely
    model.save_pretrained(FOLDER, max_shard_size="15KB")
    model = LlamaForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)

    tokens = torch.tensor([tokenizer.encode("The tape's last node").ids])
    with torch.no_grad():
        greedy = model.generate(tokens, max_new_tokens=12, do_sample=False)
        expected = {"tokens": greedy, "logits": model(greedy).logits[0, -2:].clone()}
        lora = LoraConfig(r=2, lora_alpha=3, target_modules=".*(k|down)_proj", use_rslora=True, init_lora_weights=False)
        model = get_peft_model(model, lora)
        expected["adapted"] = model(greedy).logits[0, -2:].clone()
    model.peft_config["default"].base_model_name_or_path = "tiny_llama"
    model.save_pretrained(FOLDER / "adapter", save_embedding_layers=False)
    (FOLDER / "adapter/README.md").unlink()
    save_file(expected, FOLDER / "expected.safetensors")


if __name__ == "__main__":
    main()
