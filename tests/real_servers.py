"""Start real servers on loopback. `.ci/run` installs them; otherwise they are looked for on the PATH."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

INSTALLED = Path(os.environ.get("RULER_TASKS_SERVERS") or Path(__file__).parents[1] / ".servers")
REQUIRED = bool(os.environ.get("RULER_TASKS_REQUIRE_SERVERS"))


def missing(reason):
    (pytest.fail if REQUIRED else pytest.skip)(reason)


def program(name, *, on_path=True):
    folders = [str(folder) for folder in INSTALLED.glob("*/bin")] + ([os.environ["PATH"]] if on_path else [])
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(
        f"{name} is not installed: see .ci/install-servers"
    )


def free_port():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        return ours.getsockname()[1]


@contextmanager
def serving(folder, port, command, health, **variables):
    """Yield the server's root once `health` answers, and end it and its children afterwards."""
    root, log = f"http://127.0.0.1:{port}", folder / f"{port}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=os.environ | variables,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 180
        while not _answers(root + health):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.1)
        yield root
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url, timeout=5).is_success


def llama_cpp(folder, model, *flags):
    port = free_port()
    command = [program("llama-server"), "-m", model, "--alias", "stub", "--port", port, "-t", 1, *flags]
    return serving(folder, port, command, "/health")


@contextmanager
def ollama(folder, model, window):
    port, binary = free_port(), program("ollama")
    variables = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models"), "OLLAMA_NO_CLOUD": "1"}
    variables |= {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_CONTEXT_LENGTH": str(window)}
    (folder / "Modelfile").write_text(f"FROM {model}\nPARAMETER num_thread 1\n")
    with serving(folder, port, [binary, "serve"], "/api/version", **variables) as root:
        create = [binary, "create", "stub"]
        subprocess.run(
            create, cwd=folder, env=os.environ | variables, check=True, capture_output=True, timeout=120
        )
        yield root


def nginx(folder, upstream, rule):
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"{'user root;' if os.getuid() == 0 else ''} daemon off; pid nginx.pid; error_log stderr; events {{}}"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port};"
        f"location /up {{ return 200; }} location / {{ proxy_pass {upstream}; {rule} }} }} }}"
    )
    return serving(folder, port, [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], "/up")


def litellm_proxy(folder, upstream, key, spare=None):
    """`spare` is the server of a second model, to which `with-fallback` turns when the first refuses."""
    port = free_port()
    (folder / "proxy.yaml").write_text(
        f"""
model_list:
  - model_name: house-model
    litellm_params: {{model: openai/stub, api_base: "{upstream}/v1", api_key: none}}
    model_info: {{max_input_tokens: 2048, input_cost_per_token: 0.000002, output_cost_per_token: 0.00001}}
  - model_name: with-fallback
    litellm_params: {{model: openai/stub, api_base: "{upstream}/v1", api_key: none}}
  - model_name: spare
    litellm_params: {{model: openai/spare, api_base: "{spare or upstream}/v1", api_key: none}}
router_settings: {{num_retries: 0, disable_cooldowns: true, fallbacks: [{{with-fallback: [spare]}}]}}
litellm_settings: {{num_retries: 0, cache: true, cache_params: {{type: local}}}}
"""
    )
    # The one on the PATH may be our own dependency's, which lacks the proxy's packages.
    command = [
        program("litellm", on_path=False),
        "--config",
        "proxy.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        port,
    ]
    variables = {
        "LITELLM_MASTER_KEY": key,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_TELEMETRY": "False",
    }
    variables["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    return serving(folder, port, command, "/health/liveliness", **variables)
