"""The errors that graphfold reports to its users."""


class GraphfoldError(Exception):
    """The work could not be done; the message says why in one line."""


class ModelError(GraphfoldError):
    """The input is not a valid model, or is past a stated limit."""


class OptionError(GraphfoldError):
    """An option is malformed or does not fit the model."""


class RuleCycleError(GraphfoldError):
    """Rules keep undoing each other's work."""
