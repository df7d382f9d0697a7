"""Real `transformers serve`, with SmolLM2-135M and a window of 768 tokens."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from gguf_files import NAME, download
from real_servers import free_port, missing, serving


@pytest.fixture
def base(tmp_path_factory):
    if lacking := [
        name for name in ("transformers", "accelerate", "fastapi", "uvicorn") if not find_spec(name)
    ]:
        missing(f"`transformers serve` needs {', '.join(lacking)}")
    try:
        download("model.safetensors")
    except OSError as error:
        missing(f"cannot download {NAME}: {error}")
    port, binary = free_port(), Path(sys.executable).with_name("transformers")
    command = [binary, "serve", NAME, "--host", "127.0.0.1", "--port", port, "--dtype", "float32"]
    with serving(
        tmp_path_factory.mktemp("serve"), port, [*command, "--max-model-len", 768], "/health"
    ) as root:
        yield f"{root}/v1"


def test_a_clean_run_a_window_and_no_logprobs(evaluated, base, fates, replies):
    """It is slow to start, so one test covers it all."""
    own = [f"openai/{NAME}", base, "--tokenizer", NAME, "--no-calibrate", "--fresh"]
    for stream in ([], ["--stream"]):
        result = evaluated(*own, "--lengths", "512,2k", *stream)
        assert (result.code, fates()) == (0, {(512, "ok"): 2, (2048, "too_long"): 2}), result.err
        assert all(0 < p.prompt_tokens - p.input_tokens < 64 for p in replies() if p.length == 512)
    result = evaluated(*own, "--lengths", "512", "--logprobs")
    assert (result.code, "drop --logprobs" in result.err, len(replies()) <= 1) == (1, True, True)
