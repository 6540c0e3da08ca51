"""Finds the weights that several signatures have in common."""

from collections.abc import Hashable

from graphfold.formats.payloads import STUB_BYTES
from graphfold.ir.comparing import checksum, same_elements, sample
from graphfold.ir.graph import Constant, Model
from graphfold.ir.tensor import Tensor


class Pool:
    """Stands one tensor for all that have the same bits. Only those that begin alike are read to the end."""

    def __init__(self) -> None:
        self._known: dict[Tensor, Tensor] = {}
        self._firsts: dict[Hashable, Tensor] = {}

    def canonical(self, tensor: Tensor) -> Tensor:
        if tensor not in self._known:
            self._known[tensor] = self._twin(tensor) if is_weight(tensor) else tensor
        return self._known[tensor]

    def weights(self, model: Model) -> set[Tensor]:
        constants = (node for graph in model.graphs for node in graph.walk() if isinstance(node, Constant))
        return {self.canonical(node.tensor) for node in constants if is_weight(node.tensor)}

    def _twin(self, tensor: Tensor) -> Tensor:
        key: Hashable = None
        for describe in (sample, checksum):
            key = key, describe(tensor)
            if same_elements(first := self._firsts.setdefault(key, tensor), tensor):
                return first
        return tensor


def is_weight(tensor: Tensor) -> bool:
    return tensor.stored_bytes >= STUB_BYTES and tensor.dtype.kind not in ("string", "handle") and not tensor.is_vast
