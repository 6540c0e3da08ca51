"""What all rules share while one model is optimized."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphfold.ir.graph import Model
from graphfold.ops.dialect import Dialect, Evaluator
from graphfold.ops.inference import Inference
from graphfold.rewrite.budget import DEFAULT_SHARE, Budget
from graphfold.rewrite.gates import Gates
from graphfold.rewrite.journal import Journal
from graphfold.targets.target import Audience

if TYPE_CHECKING:
    from graphfold.rewrite.rewriter import Rewriter


class Context:
    def __init__(self, model: Model, dialect: Dialect, audience: Audience, *, growth: float = DEFAULT_SHARE) -> None:
        self.model = model
        self.dialect = dialect
        self.audience = audience
        self.layout = "NHWC"
        self.budget = Budget(int(model.nbytes * growth))
        self.inference = Inference(model.space)
        self.journal = Journal()
        self.evaluator: Evaluator | None = None
        """The format's own runtime, for constants that no kernel here computes."""
        self.gates: Callable[[Rewriter], Gates] = Gates
        self.stop_after: int | None = None
        """Stop at this many changes, which is how a faulty one is found by bisection."""
        self.on_progress: Callable[[int, int], None] | None = None
        """Called now and then with the nodes visited so far and the nodes still queued."""
        self._states: dict[Callable[[], Any], Any] = {}

    def state[T](self, factory: Callable[[], T]) -> T:
        """The one object from this factory, for an analysis that spans all graphs of the model."""
        if factory not in self._states:
            self._states[factory] = factory()
        return self._states[factory]  # type: ignore[no-any-return]
