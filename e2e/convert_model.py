"""Download the test model and convert it to GGUF, which its publisher's repository lacks.

llama.cpp's own converter would bring in PyTorch for what is here a renaming of tensors.
"""

import argparse
import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the checkpoint's bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]

# GGUF's name for each setting, and its name in config.json.
SETTINGS = {
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "rope.freq_base": "rope_theta",
}
FLOAT_SETTINGS = {"rms_norm_eps", "rope_theta"}


class Checkpoint:
    """A Llama-style model in the layout of the transformers library."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = json.loads((folder / "config.json").read_bytes())

    def save_as_gguf(self, path: Path) -> None:
        writer = gguf.GGUFWriter(path, arch="llama")
        self._copy_settings(writer)
        self._copy_vocabulary(writer)
        self._copy_tensors(writer)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def _copy_settings(self, writer: gguf.GGUFWriter) -> None:
        for key, source in SETTINGS.items():
            add = writer.add_float32 if source in FLOAT_SETTINGS else writer.add_uint32
            add(f"llama.{key}", self.config[source])

    def _copy_vocabulary(self, writer: gguf.GGUFWriter) -> None:
        vocabulary = gguf.BpeVocab(self.folder)
        texts, _, kinds = map(list, zip(*vocabulary.all_tokens(), strict=True))
        # The chat template's markers must be read as single tokens.
        for marker in json.loads(vocabulary.fname_tokenizer.read_bytes())["added_tokens"]:
            kinds[marker["id"]] = gguf.TokenType.CONTROL
        writer.add_tokenizer_model(vocabulary.tokenizer_model)
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(texts)
        writer.add_token_types(kinds)
        gguf.SpecialVocab(self.folder, load_merges=True).add_to_gguf(writer, quiet=True)

    def _copy_tensors(self, writer: gguf.GGUFWriter) -> None:
        names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, self.config["num_hidden_layers"])
        for source, tensor in load_file(self.folder / "model.safetensors").items():
            kind, name = names.mapping[source.removesuffix(".weight")]
            if kind in (gguf.MODEL_TENSOR.ATTN_Q, gguf.MODEL_TENSOR.ATTN_K):
                tensor = tensor[self._rotary_order(len(tensor))]
            # conda-forge's llama.cpp converts half precision in software, which is slow.
            writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))

    def _rotary_order(self, rows: int) -> NDArray[np.int_]:
        """Put row i of a head beside row i + half, its partner in the position encoding."""
        size = self.config["hidden_size"] // self.config["num_attention_heads"]
        head, row = np.divmod(np.arange(rows), size)
        order: NDArray[np.int_] = head * size + row // 2 + row % 2 * (size // 2)
        return order


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="where downloads are kept")
    parser.add_argument("output", type=Path, help="the folder to write model.gguf in")
    arguments = parser.parse_args()
    for name in FILES:
        hf_hub_download(REPOSITORY, name, local_dir=arguments.downloads)
    arguments.output.mkdir(parents=True, exist_ok=True)
    Checkpoint(arguments.downloads).save_as_gguf(arguments.output / "model.gguf")


if __name__ == "__main__":
    main()
