"""Turns Granite or SmolLM3 safetensors into an 8-bit GGUF file, a few rows at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

# numpy has no bfloat16, so such tensors are held as their bits.
Bits = NDArray[np.uint16]

_BLOCK_ROWS = 2048
_Q8 = gguf.GGMLQuantizationType.Q8_0
# The publisher's template leaves a model's earlier calls out of its history, and thinks at length.
_SMOLLM3_TEMPLATE = Path(__file__).with_name("smollm3.jinja")


def convert(source: Path, target: Path) -> Iterator[float]:
    """Write `target` from the publisher's files in `source`, and yield the share that is done."""
    config = json.loads((source / "config.json").read_bytes())
    if config.get("model_type") == "smollm3":
        writer = gguf.GGUFWriter(target, "smollm3")
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_tokenizer_pre("smaug-bpe")
        writer.add_chat_template(_SMOLLM3_TEMPLATE.read_text("utf-8"))
    else:
        writer = gguf.GGUFWriter(target, "granite")
        _add_granite(writer, config)
        writer.add_chat_template((source / "chat_template.jinja").read_text("utf-8"))
    _add_architecture(writer, config)
    _add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))

    tensors = _Safetensors(source)
    _add_tensor(writer, "token_embd", tensors.read("embed_tokens"))
    _add_tensor(writer, "output_norm", tensors.read("norm"))
    layers = config["num_hidden_layers"]
    for layer in range(layers):
        yield layer / layers
        for name, bits in _layer_tensors(tensors, layer, config).items():
            _add_tensor(writer, f"blk.{layer}.{name}", bits)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class _Safetensors:
    """A folder's bfloat16 tensors. A file has the length of a JSON index, the index, then data."""

    def __init__(self, folder: Path) -> None:
        self._index: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in folder.glob("*.safetensors"):
            with path.open("rb") as file:
                index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
                self._index |= {name: (path, file.tell(), entry) for name, entry in index.items()}

    def read(self, name: str) -> Bits:
        path, data_start, entry = self._index[f"model.{name}.weight"]
        start, end = entry["data_offsets"]
        bits = np.fromfile(path, "<u2", (end - start) // 2, offset=data_start + start)
        return bits.reshape(entry["shape"])


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_granite(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_tokenizer_pre("dbrx")
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    texts = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(texts, gguf.TokenType.NORMAL)
    for token in tokenizer["added_tokens"]:
        is_control = token["special"] or token["content"].startswith("<|")
        texts[token["id"]] = token["content"]
        kinds[token["id"]] = gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED
    numbers = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([texts[number] for number in numbers])
    writer.add_token_types([kinds[number] for number in numbers])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)


def _layer_tensors(tensors: _Safetensors, layer: int, config: dict[str, Any]) -> dict[str, Bits]:
    """One layer's tensors, under llama.cpp's names and in its layout."""

    def read(name: str) -> Bits:
        return tensors.read(f"layers.{layer}.{name}")

    if "shared_intermediate_size" in config:
        gate, up = np.split(read("shared_mlp.input_linear"), 2)
        down = read("shared_mlp.output_linear")
    else:
        gate, up, down = read("mlp.gate_proj"), read("mlp.up_proj"), read("mlp.down_proj")
    return {
        "attn_norm": read("input_layernorm"),
        "ffn_norm": read("post_attention_layernorm"),
        "attn_q": _interleave(read("self_attn.q_proj"), config["num_attention_heads"]),
        "attn_k": _interleave(read("self_attn.k_proj"), config["num_key_value_heads"]),
        "attn_v": read("self_attn.v_proj"),
        "attn_output": read("self_attn.o_proj"),
        "ffn_gate": gate,
        "ffn_up": up,
        "ffn_down": down,
    }


def _interleave(rows: Bits, heads: int) -> Bits:
    """llama.cpp rotates neighbouring rows of a head together; the source pairs its two halves."""
    halves = rows.reshape(heads, 2, -1, rows.shape[1])
    return halves.swapaxes(1, 2).reshape(rows.shape)


def _add_tensor(writer: gguf.GGUFWriter, name: str, bits: Bits) -> None:
    if bits.ndim == 1:
        writer.add_tensor(f"{name}.weight", _widen(bits))
        return
    blocks = np.split(bits, range(_BLOCK_ROWS, len(bits), _BLOCK_ROWS))
    quantized = np.concatenate([gguf.quantize(_widen(block), _Q8) for block in blocks])
    writer.add_tensor(f"{name}.weight", quantized, raw_dtype=_Q8)


def _widen(bits: Bits) -> NDArray[np.float32]:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)
