"""The options, each defined once: `input_shape=` in the API is `--input-shape` for the command."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from graphfold.errors import OptionError, unknown_name
from graphfold.options import forms

if TYPE_CHECKING:
    from graphfold.formats.document import Request


class Option[T]:
    """`read` takes what a caller passes or a user types. An option without a `metavar` is a switch."""

    def __init__(self, read: Callable[[Any], T], default: Any, metavar: str, purpose: str) -> None:
        self.read = read
        self.default: T = default
        self.metavar = metavar
        self.purpose = purpose

    @property
    def repeats(self) -> bool:
        return self.metavar.endswith("...")

    def __get__(self, options: Options, owner: type) -> T:
        """Reached only for an option that was not given."""
        return self.default


def switch(purpose: str) -> Option[bool]:
    return Option(forms.switch, False, "", purpose)


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


class Options:
    """Checked settings. What can be checked only against a model is left to `interface`."""

    # The model's interface
    signature = Option(forms.names, (), "KEY,...", "keep only these signatures of a SavedModel")
    inputs = Option(forms.names, (), "NAME,...", "start the model at these tensors, which may be inner ones")
    outputs = Option(forms.names, (), "NAME,...", "the tensors to compute, which may be inner ones")
    output_slice = Option(forms.slices, {}, "NAME=[:,-1:]...", "give only this part of an output, and compute no more")
    bind = Option(forms.bindings, {}, "NAME=VALUE...", "make an input constant: false, 0.5, [1,2] or a .npy file")
    freeze_defaults = switch("make every input that has a default value constant")
    input_shape = Option(forms.shapes, {}, "NAME=1,3,H,W...", "narrow an input's shape; dims of one name are equal")
    dim = Option(forms.sizes, {}, "NAME=SIZE...", "fix a named dim in every input that has it")
    free_batch = switch("make a fixed leading dim dynamic")
    input_type = Option(forms.types, {}, "NAME=TYPE...", "take an input in another type, such as int32")
    input_layout = Option(forms.layouts, {}, "NAME=NHWC:NCHW...", "take an input with its axes in another order")
    output_layout = Option(forms.layouts, {}, "NAME=NCHW:NHWC...", "give an output with its axes in another order")
    rename = Option(forms.renamings, {}, "OLD=NEW...", "give an input or output another name")
    clear_devices = switch("drop a TensorFlow graph's device placements")

    # What may be rewritten
    target = Option(forms.targets, (), "NAME,...", "the program that takes the result next (see `graphfold targets`)")
    keep = Option(forms.names, (), "NODE,...", "leave these nodes as they are")
    skip = Option(forms.names, (), "RULE,...", "do not apply these rules or passes")
    only = Option[tuple[str, ...] | None](forms.names, None, "RULE,...", "apply just these rules or passes")
    max_growth = Option(forms.growth, None, "SIZE", "how much folding may add to the file: 2MB, or 3% (the default)")
    opset = Option[int | None](forms.opset, None, "N", "give an ONNX model this opset; a newer one lets more be fused")
    float16 = switch("store and compute in half precision, where nothing overflows or vanishes")
    layout = Option(forms.layout, "NHWC", "NHWC|NCHW", "the layout that a GraphDef's ops may be changed to (NHWC)")
    extensions = Option(forms.extensions, (), "FILE.py...", "add the rules, ops and targets that this file defines")

    # The result
    external_data = switch("write an ONNX model's weights to OUT.data")
    report = Option(forms.reports, (), "FILE.json|FILE.html...", "write an account of every change")
    verify = switch("run both models, and write OUT only if their results are the same")
    verify_data = Option(forms.paths, (), "FILE.npz...", "verify on these inputs, not on generated ones")
    rtol = Option(forms.tolerance, None, "NUMBER", "the relative tolerance of verification (by the dtype)")
    atol = Option(forms.tolerance, None, "NUMBER", "the absolute tolerance of verification (by the output's scale)")

    def __init__(self, **given: Any) -> None:
        """None stands for an option's default."""
        for keyword, setting in given.items():
            if keyword not in OPTIONS:
                raise unknown_name("option", keyword, OPTIONS)
            try:
                if setting is not None:
                    vars(self)[keyword] = OPTIONS[keyword].read(setting)
            except (ValueError, TypeError) as error:
                raise OptionError(f"{flag(keyword)}: {error}") from error

    def replace(self, **changes: Any) -> Self:
        changed = type(self)(**changes)
        vars(changed).update({keyword: setting for keyword, setting in vars(self).items() if keyword not in changes})
        return changed

    @property
    def verifies(self) -> bool:
        """Whoever says how to verify means it to be done."""
        return self.verify or bool(self.verify_data) or self.rtol is not None or self.atol is not None

    @property
    def request(self) -> Request:
        from graphfold.formats.document import Request

        custom_ops = {item.described: item for item in self.extensions if hasattr(item, "described")}
        return Request(self.outputs, custom_ops, self.signature, clears_devices=self.clear_devices)


OPTIONS: Mapping[str, Option[Any]] = {name: item for name, item in vars(Options).items() if isinstance(item, Option)}
