"""Hands graphs to the real consumers."""

from pathlib import Path

from graphfold import formats, pipeline
from graphfold.options import Options
from support.consumers import consumer
from support.graphdef import build, make_feeds, outputs_of, run

DRIVERS = Path(__file__).with_name("drivers.py")
CONSUMERS = ["tflite", "tf2onnx", "opencv4"]


class Trial:
    """A graph, or a function that describes one, with one feed and what TensorFlow makes of it."""

    def __init__(self, graph, feed=None, outputs=None):
        self.graph = build(graph) if callable(graph) else graph
        self.outputs = outputs or outputs_of(self.graph)
        self.feed = make_feeds(self.graph, feed or {}, 2)[-1]
        self.expected = dict(zip(self.outputs, run(self.graph, self.outputs, [self.feed])[0], strict=True))

    def fault(self, name, graph=None):
        """What goes wrong in the consumer with the original, or with this result. Empty if it works."""
        content = (graph or self.graph).SerializeToString()
        return consumer(DRIVERS, name).fault("model.pb", content, self.feed, self.expected)

    def foreseen(self, name, graph=None):
        """The names of the limits that the consumer's table finds."""
        options = Options(outputs=self.outputs, target=name, only=["proved-copy"])
        lacked = pipeline.run(formats.from_message(graph or self.graph, options.request), options).journal.lacked
        return {limit.name for limits in lacked.values() for limit in limits}
