"""A pytest plugin: the fixture `llama_server` is a real llama.cpp server on loopback."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY_VARIABLE = "DISTICL_TEST_LLAMA_KEY"
VENVS = Path(__file__).parents[1] / ".venvs"


def write_gguf(folder, path):
    """In fp32, so that the server computes what transformers does."""
    import gguf
    from safetensors.torch import load_file

    config, tokenizer, extras = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in vocabulary])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(extras["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, weight in load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            halves = weight.unflatten(0, (-1, 2, config["hidden_size"] // heads // 2))
            weight = halves.transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_file():
    from disticl.data.hub import fetch_model
    from disticl.files import whole

    files = fetch_model(MODEL)
    path = VENVS / "gguf" / f"{files.revision}.gguf"
    if not path.exists():
        with whole(path) as temporary:
            write_gguf(files.folder, temporary)
    return path


def wait_until_ready(process, url, log):
    deadline = time.monotonic() + 120
    with httpx.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health").status_code == 200:
                    return
            time.sleep(0.1)
    pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    """The server as an entry of `llms`. Its key is in the environment, for subprocesses too."""
    program = shutil.which("llama-server", path=VENVS / "llama/bin") or shutil.which("llama-server")
    if not program:
        leave = pytest.fail if os.environ.get("DISTICL_REQUIRE_LLAMA") else pytest.skip
        leave("needs llama.cpp's llama-server: put it on PATH, or run `make llama-server`")
    model, key = gguf_file(), secrets.token_hex(16)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = (
        f"--host 127.0.0.1 --port {port} --api-key {key} --threads 1 --parallel 1 --ctx-size 2048 "
        "--cache-type-k f32 --cache-type-v f32 --flash-attn off --cache-ram 0 --no-warmup --offline"
    )
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("llama") / "log"
    with log.open("wb") as output, pytest.MonkeyPatch.context() as patch:
        patch.setenv(KEY_VARIABLE, key)
        command = [program, "--model", model, *options.split()]
        process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            wait_until_ready(process, url, log)
            yield {"name": MODEL, "endpoint": f"{url}/v1", "api_key_env": KEY_VARIABLE}
        finally:
            process.kill()
            process.wait()
