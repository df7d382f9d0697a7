import json
import subprocess
import sys

import pytest

from ruler_tasks import InputError, estimate_kv_cache

# The shape of Llama 3.1 8B, whose cache takes 128 KiB a token.
LLAMA = {
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "hidden_size": 4096,
    "max_position_embeddings": 131072,
    "torch_dtype": "bfloat16",
}


def config(tmp_path, fields):
    (tmp_path / "config.json").write_text(json.dumps(fields))
    return tmp_path / "config.json"


@pytest.mark.parametrize(
    ("fields", "token_bytes", "note"),
    [
        (LLAMA, 128 * 1024, None),
        (LLAMA | {"head_dim": 256, "dtype": "float32"}, 512 * 1024, None),
        (LLAMA | {"num_key_value_heads": None}, 512 * 1024, None),
        (LLAMA | {"multi_query": True}, 16 * 1024, None),
        ({"text_config": LLAMA, "hidden_size": 7}, 128 * 1024, None),
        (LLAMA | {"sliding_window": 4096, "use_sliding_window": False}, 128 * 1024, None),
        (LLAMA | {"sliding_window": 4096}, 128 * 1024, "sliding window"),
        (
            LLAMA | {"layer_types": ["sliding_attention", "full_attention"] * 16},
            128 * 1024,
            "16 of its layers",
        ),
        (LLAMA | {"kv_lora_rank": 512}, 128 * 1024, "latent attention"),
        ({"n_layer": 12, "n_head": 12, "n_embd": 768}, 2 * 12 * 768 * 2, "16 bits are assumed"),
    ],
)
def test_the_formula(tmp_path, fields, token_bytes, note):
    cache = estimate_kv_cache(config(tmp_path, fields))
    assert cache.bytes_at(1000) == 1000 * token_bytes
    assert [note in text for text in cache.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    "fields", [[], {}, LLAMA | {"hidden_size": "big"}, LLAMA | {"num_attention_heads": 0}]
)
def test_a_config_that_does_not_say_is_refused(tmp_path, fields):
    with pytest.raises(InputError, match=r"config\.json"):
        estimate_kv_cache(config(tmp_path, fields))


def test_the_window_allows_for_yarn_as_a_run_does(tmp_path):
    scaled = LLAMA | {"rope_scaling": {"rope_type": "yarn", "factor": 4.0}}
    assert estimate_kv_cache(config(tmp_path, scaled)).window == 4 * 131072


def test_the_command(cli, tmp_path):
    assert "128K       16.0 GiB" in cli("diagnose", "--model", config(tmp_path, LLAMA)).out
    result = cli("diagnose", "--model", tmp_path, "--estimate", "--kv-bytes", 1, "--lengths", "1m", "--json")
    assert json.loads(result.out)["estimates"] == [{"length": 2**20, "bytes": 64 * 2**30}]
    assert cli("diagnose", "--model", tmp_path, "--estimate", "--kv-bytes", 16).code == 2


def test_it_needs_no_torch(tmp_path):
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None); from ruler_tasks.cli import main; "
        "sys.exit(main(sys.argv[1:]))"
    )
    words = [sys.executable, "-c", script, "diagnose", "--model", config(tmp_path, LLAMA)]
    assert "16.0 GiB" in subprocess.run(words, capture_output=True, encoding="utf-8", check=True).stdout
