"""Downloads a small chat model and writes it as the GGUF file that llama-server loads.

Usage: python make_model.py OUTPUT.gguf
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = [
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
]
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0

JsonObject = dict[str, Any]
Tensor = NDArray[np.float32]


def read_json(path: Path) -> JsonObject:
    content: JsonObject = json.loads(path.read_bytes())
    return content


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Yields the name and values of each tensor in a safetensors file.

    The file is an 8-byte length, a JSON index of that length, and then the data.
    It is read here because NumPy has no bfloat16 for a library to load it into.
    """
    with path.open("rb") as file:
        index_length = int.from_bytes(file.read(8), "little")
        index = json.loads(file.read(index_length))
        index.pop("__metadata__", None)
        data_start = file.tell()
        for name, entry in index.items():
            if entry["dtype"] != "BF16":
                raise ValueError(f"{name} is {entry['dtype']}; only BF16 is supported")
            start, end = entry["data_offsets"]
            file.seek(data_start + start)
            upper_halves = np.frombuffer(file.read(end - start), dtype="<u2")
            # A bfloat16 is the upper half of a float32.
            bits = upper_halves.astype(np.uint32) << 16
            yield name, bits.view(np.float32).reshape(entry["shape"])


def interleave_rotary_rows(weights: Tensor, head_size: int) -> Tensor:
    """Reorders a query or key projection for llama.cpp's rotary embedding.

    The source model rotates each row in the first half of a head together with the
    same row of the second half. llama.cpp rotates neighbouring rows together.
    """
    half = head_size // 2
    order = []
    for head_start in range(0, len(weights), head_size):
        for row in range(head_start, head_start + half):
            order += [row, row + half]
    return weights[order]


def head_size_of(config: JsonObject) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def add_architecture(writer: gguf.GGUFWriter, config: JsonObject) -> None:
    writer.add_name(MODEL)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size_of(config))
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, source: Path, config: JsonObject) -> None:
    tokenizer = read_json(source / "tokenizer.json")
    settings = read_json(source / "tokenizer_config.json")
    token_ids = tokenizer["model"]["vocab"]
    tokens = sorted(token_ids, key=token_ids.get)
    token_types = [gguf.TokenType.NORMAL] * len(tokens)
    for added_token in tokenizer["added_tokens"]:
        if added_token["special"]:
            token_types[added_token["id"]] = gguf.TokenType.CONTROL

    # These are llama.cpp's names for byte-level BPE and for this model's word splitter.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    # The chat template writes the opening token itself.
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def add_tensors(writer: gguf.GGUFWriter, source: Path, config: JsonObject) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source_name, tensor in read_tensors(source / "model.safetensors"):
        name = names.get_name(source_name, try_suffixes=[".weight"])
        if name is None:
            raise ValueError(f"{source_name} is not a tensor of the llama architecture")
        if name.endswith((".attn_q.weight", ".attn_k.weight")):
            tensor = interleave_rotary_rows(tensor, head_size_of(config))
        if tensor.ndim == 1:
            # llama.cpp expects the weights of a normalization as float32.
            writer.add_tensor(name, tensor)
        else:
            quantized = gguf.quantize(tensor, QUANTIZATION)
            writer.add_tensor(name, quantized, raw_dtype=QUANTIZATION)


def convert(source: Path, output: Path) -> None:
    config = read_json(source / "config.json")
    writer = gguf.GGUFWriter(output, arch="llama")
    add_architecture(writer, config)
    add_tokenizer(writer, source, config)
    add_tensors(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Writes {MODEL} as a GGUF file.")
    parser.add_argument("output", type=Path, help="the file to write")
    output: Path = parser.parse_args().output

    # The file gets its name last, so an interrupted run leaves nothing that looks whole.
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        source = Path(scratch)
        snapshot_download(MODEL, allow_patterns=MODEL_FILES, local_dir=source)
        converted = source / "converted.gguf"
        convert(source, converted)
        converted.replace(output)


if __name__ == "__main__":
    main()
