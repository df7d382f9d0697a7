"""A small form of the recipe in docs/changes.md: real llama.cpp, with the real SmolLM2-135M."""

import gguf_files
from real_servers import llama_cpp, program

ROWS = "--tasks niah_single_2 --lengths 512 --samples 2 --prefix prefill --max-tokens 12 --logprobs"
CHANGES = {"-fa off": 0, "-ctk q4_0 -ctv q4_0": 1, "--rope-freq-base 10000": 1}  # and their exit codes


def test_both_faults_fail_and_a_harmless_change_passes(cli, gguf, tmp_path):
    program("llama-server")
    model = gguf(gguf_files.write_model)

    def side(name, server_flags, *flags):
        with llama_cpp(tmp_path, model, "-c", 1024, "-np", 1, *server_flags.split()) as root:
            where = ["--model", "openai/smollm2", "--api-base", f"{root}/v1", "--out", tmp_path / name]
            return cli("eval", *where, "--cold", "--concurrency", 1, *flags)

    assert side("before", "", *ROWS.split()).code == 0
    for number, (change, code) in enumerate(CHANGES.items()):
        result = side(str(number), change, "--like", tmp_path / "before", "--max-kl", 0.001)
        assert (result.code, "the replies changed" in result.out) == (code, bool(code)), result
