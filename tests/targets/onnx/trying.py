"""Hands models to the real consumers."""

from pathlib import Path

from graphfold import formats, pipeline, targets
from graphfold.options import Options
from support.consumers import consumer
from support.formulas import SIZES, behind_layers, model_of
from support.onnx import make_feed, parse, session

DRIVERS = Path(__file__).with_name("drivers.py")
CONSUMERS = targets.names("onnx")[1:-1]


class Trial:
    """A model with one feed, and what ONNX Runtime makes of it."""

    def __init__(self, model, feed=None):
        self.model = model
        self.feed = feed or make_feed(model, SIZES, {}, 1)
        names = [info.name for info in model.graph.output]
        self.expected = dict(zip(names, session(model).run(names, self.feed), strict=True))

    @classmethod
    def of(cls, formula, name):
        model = parse(formula) if "=>" in formula else model_of(formula)
        return cls(behind_layers(model) if name == "ncnn" else model)

    @property
    def has_one_image(self):
        """ncnn has no axis for the batch."""
        return all(array.shape[:1] == (1,) for array in (*self.feed.values(), *self.expected.values()))

    def fault(self, name, model=None):
        """What goes wrong in the consumer with the original, or with this result. Empty if it works."""
        content = (model or self.model).SerializeToString()
        return consumer(DRIVERS, name).fault("model.onnx", content, self.feed, self.expected)

    def foreseen(self, name, model=None):
        """The names of the limits that the consumer's table finds."""
        options = Options(target=name, only=["legalizing"])
        lacked = pipeline.run(formats.from_message(model or self.model, options.request), options).journal.lacked
        return {limit.name for limits in lacked.values() for limit in limits}
