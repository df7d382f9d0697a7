"""Write SmolLM2-135M as a GGUF file, for llama.cpp and Ollama.

    python tests/gguf_files.py smollm2.gguf

The stub has its real tokenizer and chat template, but one narrow layer of random weights. It answers at once.
Its statuses and token counts mean something, and its scores do not.
"""

import json
import sys
from pathlib import Path

import numpy as np

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
STUB = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
}


def download(*patterns):
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(NAME, allow_patterns=["*.json", *patterns], ignore_patterns=["*/*"]))


def write_model(path):
    from safetensors.torch import load_file

    folder = download("model.safetensors")
    weights = {name: value.float().numpy() for name, value in load_file(folder / "model.safetensors").items()}
    _write(path, folder, _read(folder, "config.json"), weights)


def write_stub(path):
    folder = download()
    config = _read(folder, "config.json") | STUB
    width, inner, rng = config["hidden_size"], config["intermediate_size"], np.random.default_rng(0)
    shapes = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"}
    shapes |= {
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    weights = {f"model.layers.0.{name}.weight": rng.normal(0, 0.1, shape) for name, shape in shapes.items()}
    for name in ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"):
        weights[f"model.{name}.weight"] = np.ones(width)
    weights["model.embed_tokens.weight"] = rng.normal(0, 0.1, (config["vocab_size"], width))
    # It can say only whole words: a stray byte would make a server's JSON invalid.
    vocabulary = _read(folder, "tokenizer.json")["model"]["vocab"]
    words = [number for token, number in vocabulary.items() if token.isascii() and token.isalpha()]
    weights["lm_head.weight"] = np.zeros((config["vocab_size"], width))
    weights["lm_head.weight"][words] = rng.normal(0, 0.5, (len(words), width))
    _write(path, folder, config, weights)


def _read(folder, name):
    return json.loads((folder / name).read_bytes())


def _write(path, folder, config, weights):
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in weights.items():
        if count := heads.get(name.split(".")[-2]):
            # transformers rotates the two halves of a head against each other, and llama.cpp its neighbours.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = np.float16 if values.ndim == 2 else np.float32
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values.astype(kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, folder, config):
    from gguf import TokenType

    tokenizer = _read(folder, "tokenizer.json")
    vocabulary, added = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([TokenType.CONTROL if token in added else TokenType.NORMAL for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read(folder, "tokenizer_config.json")["chat_template"])


if __name__ == "__main__":
    write_model(sys.argv[1])
