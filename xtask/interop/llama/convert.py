"""Converts a SmolLM3 checkpoint to a 4-bit GGUF file: convert.py FOLDER OUTPUT."""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy
import safetensors
from numpy.typing import NDArray

ARCHITECTURE = gguf.MODEL_ARCH.SMOLLM3
Config = dict[str, Any]


def add_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids |= {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.__getitem__)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.USER_DEFINED}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[added[t]["special"]] if t in added else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def interleave_halves(weights: NDArray[numpy.float32], head_size: int) -> NDArray[numpy.float32]:
    """The checkpoint rotates each row of a head with the one half a head away; llama.cpp, with its neighbour."""
    rows = numpy.arange(len(weights)).reshape(-1, 2, head_size // 2)
    return weights[rows.transpose(0, 2, 1).ravel()]


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: Config) -> None:
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    kinds = gguf.GGMLQuantizationType
    parts = (safetensors.deserialize(file.read_bytes()) for file in sorted(folder.glob("*.safetensors")))
    for name, tensor in itertools.chain.from_iterable(parts):
        stored = numpy.frombuffer(tensor["data"], numpy.uint8).reshape(*tensor["shape"][:-1], -1)
        weights = gguf.dequantize(stored, kinds[tensor["dtype"]])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_halves(weights, config["hidden_size"] // config["num_attention_heads"])
        kind = kinds.F32 if weights.ndim == 1 else kinds.Q8_0 if "embed_tokens" in name else kinds.Q4_0
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    add_tensors(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
