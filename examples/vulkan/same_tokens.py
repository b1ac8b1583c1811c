"""Makes a tiny Llama with random weights, and requires the same tokens from Vulkan as from the CPU."""

import json
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

WIDTH, HIDDEN, HEADS, LAYERS, VOCABULARY, TOKENS = 128, 256, 4, 2, 256, 24
PROMPT = [1, 17, 99, 203, 5]
ALIGNMENT = 32


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def entry(name: str, value: str | int | float) -> bytes:
    if isinstance(value, str):
        return text(name) + struct.pack("<I", 8) + text(value)
    return text(name) + (struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value))


def weights() -> dict[str, np.ndarray]:
    random = np.random.default_rng(1)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return (random.standard_normal((rows, columns)) / columns**0.5).astype(np.float32)

    ones = np.ones(WIDTH, np.float32)
    tensors = {"token_embd": matrix(VOCABULARY, WIDTH), "output_norm": ones, "output": matrix(VOCABULARY, WIDTH)}
    for layer in range(LAYERS):
        own = {name: matrix(WIDTH, WIDTH) for name in ("attn_q", "attn_k", "attn_v", "attn_output")}
        own |= {"ffn_gate": matrix(HIDDEN, WIDTH), "ffn_up": matrix(HIDDEN, WIDTH), "ffn_down": matrix(WIDTH, HIDDEN)}
        own |= {"attn_norm": ones, "ffn_norm": ones}
        tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in own.items()}
    return tensors


def model_file() -> bytes:
    """In GGUF, version 3. Each tensor's size is a multiple of the alignment."""
    settings = {
        "general.architecture": "llama",
        "llama.vocab_size": VOCABULARY,
        "llama.context_length": 256,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": HIDDEN,
        "llama.block_count": LAYERS,
        "llama.attention.head_count": HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "no_vocab",
    }
    tensors, data = weights(), b""
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
    head += b"".join(entry(name, value) for name, value in settings.items())
    for name, tensor in tensors.items():
        head += text(f"{name}.weight") + struct.pack(f"<I{tensor.ndim}Q", tensor.ndim, *reversed(tensor.shape))
        head += struct.pack("<IQ", 0, len(data))
        data += tensor.tobytes()
    return head + bytes(-len(head) % ALIGNMENT) + data


def generate(model: str, layers_on_device: int) -> list[int]:
    from llama_cpp import Llama, llama_get_logits_ith

    llama, tokens, new = Llama(model, n_gpu_layers=layers_on_device, n_ctx=256), [], PROMPT
    for _ in range(TOKENS):
        llama.eval(new)
        new = [int(np.ctypeslib.as_array(llama_get_logits_ith(llama.ctx, -1), (VOCABULARY,)).argmax())]
        tokens += new
    return tokens


def in_a_process(model: Path, layers_on_device: int, devices: str) -> tuple[list[int], str]:
    """The tokens and the log. llama.cpp takes a software device only where it is named by its number."""
    environment = os.environ | {"GGML_VK_VISIBLE_DEVICES": devices}
    command = [sys.executable, __file__, str(model), str(layers_on_device)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return json.loads(done.stdout), done.stderr


def compare() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "tiny.gguf")
        model.write_bytes(model_file())
        on_cpu, _ = in_a_process(model, 0, "")
        on_vulkan, log = in_a_process(model, -1, os.environ.get("GGML_VK_VISIBLE_DEVICES", "0"))
    places = set(re.findall(r"layer +\d+ assigned to device (\w+)", log))
    if places != {"Vulkan0"}:
        sys.exit(f"the layers ran on {', '.join(sorted(places)) or 'an unknown device'}, and not on Vulkan")
    device = re.search(r"using device Vulkan0 \((.*?)\) \(", log)
    print(f"CPU:    {on_cpu}\nVulkan: {on_vulkan}")
    if on_cpu != on_vulkan:
        sys.exit("the tokens differ")
    print(f"the same {TOKENS} tokens on the CPU and on {device[1] if device else 'Vulkan0'}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(generate(sys.argv[1], int(sys.argv[2]))))
    else:
        compare()
