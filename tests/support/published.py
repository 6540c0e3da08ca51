"""A published model as its exporter wrote it. It is downloaded once, into the Hugging Face cache."""

from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from huggingface_hub import constants, hf_hub_download


@cache
def minilm():
    """The file of a BERT encoder at opset 11. Its three inputs are int64[batch_size, sequence_length]."""
    # The environment may ask for a longer wait than a socket can hold.
    with patch.object(constants, "HF_HUB_ETAG_TIMEOUT", min(constants.HF_HUB_ETAG_TIMEOUT, 600)):
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def sentences(batch, length):
    """A feed for it, in which row i ends in i positions of padding."""
    rng = np.random.default_rng([batch, length])
    return {
        "input_ids": rng.integers(0, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64),
        "token_type_ids": rng.integers(0, 2, (batch, length)),
    }
