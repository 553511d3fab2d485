"""A pytest plugin: the fixture `llama_server` is a real llama.cpp server on loopback."""

import os
import secrets

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY_VARIABLE = "DISTICL_TEST_LLAMA_KEY"


@pytest.fixture(scope="session")
def llama_server():
    """The server as an entry of `llms`. Its key is in the environment, for subprocesses too."""
    from benchmarks.llama_cpp import gguf_file, program, serving

    if not program("llama-server"):
        leave = pytest.fail if os.environ.get("DISTICL_REQUIRE_LLAMA") else pytest.skip
        leave("needs llama.cpp's llama-server: put it on PATH, or run `make llama-server`")
    key = secrets.token_hex(16)
    options = (
        f"--api-key {key} --threads 1 --parallel 1 --ctx-size 2048 "
        "--cache-type-k f32 --cache-type-v f32 --flash-attn off --cache-ram 0 --no-warmup"
    )
    with serving(gguf_file(MODEL), options) as (url, _), pytest.MonkeyPatch.context() as patch:
        patch.setenv(KEY_VARIABLE, key)
        yield {"name": MODEL, "endpoint": f"{url}/v1", "api_key_env": KEY_VARIABLE}
