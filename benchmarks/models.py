"""Obtains one model, and saves an input for it beside it: python models.py FOLDER/NAME.onnx, or NAME.pb

Each recipe imports what it needs, since PyTorch has an environment of its own.
"""

import shutil
import sys
from pathlib import Path

TOKENS = 128


def _text(*names):
    """One sequence, padded by a quarter."""
    import numpy as np

    positions = np.arange(TOKENS)[None]
    arrays = {
        "input_ids": np.random.default_rng(0).integers(1000, 20_000, positions.shape),
        "attention_mask": positions < TOKENS * 3 // 4,
        "token_type_ids": positions >= TOKENS // 4,
    }
    return {name: arrays[name].astype(np.int64) for name in names or arrays}


def _noise(*shape):
    import numpy as np

    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _export(path, kind, repository, feed, *, dynamic=None, traced=False, outputs=("logits",), call=None):
    """`dynamic` has the names of each input's free axes. `traced` takes TorchScript's exporter for the default one."""
    import torch
    import transformers

    class Served(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = getattr(transformers, kind).from_pretrained(repository)

        def forward(self, *tensors):
            return call(self.model, *tensors) if call else self.model(**dict(zip(feed, tensors, strict=True)))[0]

    tensors = tuple(map(torch.from_numpy, feed.values()))
    if traced:
        settings = {"dynamo": False, "opset_version": 17, "dynamic_axes": dynamic}
    elif dynamic:  # This exporter fixes an axis whose example has the size 1.
        tensors = tuple(torch.cat([each, each]) for each in tensors)
        settings = {"dynamic_shapes": {"tensors": tuple(dynamic.values())}}
    else:
        settings = {}
    names = {"input_names": list(feed), "output_names": list(outputs)}
    torch.onnx.export(Served().eval(), tensors, path, external_data=False, **names, **settings)
    return feed


def embedder(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return _text()


def reranker(path):
    feed, repository = _text(), "cross-encoder/ms-marco-MiniLM-L6-v2"
    dynamic = {name: {0: "batch", 1: "tokens"} for name in feed}
    return _export(path, "AutoModelForSequenceClassification", repository, feed, dynamic=dynamic)


def classifier(path):
    feed, repository = (
        _text("input_ids", "attention_mask"),
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    )
    return _export(path, "AutoModelForSequenceClassification", repository, feed, traced=True)


def decoder(path, layers=4):
    """One step of generation: a token and the caches go in, and scores and the longer cache come out."""
    from transformers import DynamicCache, EncoderDecoderCache

    def step(model, tokens, *past):
        own, audio = DynamicCache(), DynamicCache()
        for layer in range(layers):
            own.update(*past[4 * layer : 4 * layer + 2], layer)
            audio.update(*past[4 * layer + 2 : 4 * layer + 4], layer)
        unread = past[0].new_zeros(1, 1, 384)  # The encoder's output, whose keys and values are in the cache.
        states = model.model.decoder(tokens, None, unread, past_key_values=EncoderDecoderCache(own, audio))[0]
        return model.proj_out(states), *(tensor for layer in own.layers for tensor in (layer.keys, layer.values))

    feed, dynamic, outputs = {"input_ids": _text()["input_ids"][:, :1]}, {"input_ids": {0: "batch"}}, ["logits"]
    for layer in range(layers):
        for side, length, axes in (("decoder", TOKENS - 1, {2: "past"}), ("encoder", 1500, {})):
            for name in (f"past.{layer}.{side}.key", f"past.{layer}.{side}.value"):
                feed[name], dynamic[name] = _noise(1, 6, length, 64), {0: "batch", **axes}
        outputs += [f"present.{layer}.key", f"present.{layer}.value"]
    settings = {"outputs": outputs, "dynamic": dynamic, "traced": True, "call": step}
    return _export(path, "AutoModelForSpeechSeq2Seq", "openai/whisper-tiny", feed, **settings)


def dinov2(path):
    feed = {"pixel_values": _noise(1, 3, 224, 224)}
    return _export(path, "AutoModel", "facebook/dinov2-small", feed, outputs=["last_hidden_state"])


def resnet(path):
    feed, dynamic = {"pixel_values": _noise(1, 3, 224, 224)}, {"pixel_values": {0: "batch"}}
    return _export(path, "AutoModelForImageClassification", "microsoft/resnet-50", feed, dynamic=dynamic)


def _freeze(path, application):
    """With random weights, and with batch norms that are fitted to them, or the output would ignore the input."""
    import keras
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, application)(weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    images = 128 + 50 * _noise(4, 224, 224, 3)
    model(images, training=True)
    serve = tf.function(lambda image: model(image)).get_concrete_function(tf.TensorSpec([1, 224, 224, 3]))
    path.write_bytes(convert_variables_to_constants_v2(serve).graph.as_graph_def().SerializeToString())
    return {"image": images[:1]}


def mobilenet(path):
    return _freeze(path, "MobileNetV3Small")


def efficientnet(path):
    return _freeze(path, "EfficientNetB0")


RECIPES = {
    **{f"{make.__name__}.onnx": make for make in (classifier, reranker, embedder, decoder, dinov2, resnet)},
    **{f"{make.__name__}.pb": make for make in (mobilenet, efficientnet)},
}

if __name__ == "__main__":
    import numpy as np

    model = Path(sys.argv[1])
    np.savez(model.with_suffix(".npz"), **RECIPES[model.name](model))
