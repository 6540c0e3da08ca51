"""Writes the tables of what ONNX and ONNX Runtime take, from the installed libraries: python -m support.onnx_forms."""

from collections import defaultdict

import onnx
import onnx.defs

from graphfold.ops.onnx.dialect import OLDEST_OPSET, SCHEMAS
from graphfold.ops.onnx.types import DTYPES
from graphfold.targets.onnx.onnxruntime import KERNELS

_NAMES = {f"tensor({onnx.TensorProto.DataType.Name(code).lower()})": dtype.name for code, dtype in DTYPES.items()}


def history():
    """For each op, its schemas from the oldest opset on."""
    versions = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda each: (each.name, each.since_version)):
        if not schema.domain:
            if schema.since_version <= OLDEST_OPSET:
                versions[schema.name].clear()
            versions[schema.name].append(schema)
    return versions


def schema_types(schema):
    allowed = {each.type_param_str: set(each.allowed_type_strs) for each in schema.type_constraints}
    return [allowed.get(slot.type_str, {slot.type_str}) for slot in (*schema.inputs, *schema.outputs)]


def kernel_types(schema, kernels):
    """It computes float16 as float32 where it has no kernel, and runs the body of an op that it has none at all for."""
    kernels = [
        kernel for kernel in kernels if kernel.version_range[0] <= schema.since_version <= kernel.version_range[1]
    ]
    found = []
    for slot, allowed in zip((*schema.inputs, *schema.outputs), schema_types(schema), strict=True):
        types = {name for kernel in kernels for name in kernel.type_constraints.get(slot.type_str, allowed)}
        if not kernels and (schema.has_function or schema.has_context_dependent_function or schema.name == "Constant"):
            types = allowed
        found.append(allowed & (types | ({"tensor(float16)"} if "tensor(float)" in types else set())))
    return found


def text(title, types_of, *, has_attributes):
    sets, rows = {}, []
    for name, schemas in history().items():
        versions = {}
        for schema in schemas:
            spelt = [" ".join(sorted(_NAMES[each] for each in types & _NAMES.keys())) for types in types_of(schema)]
            slots = [str(sets.setdefault(types, len(sets))) for types in spelt]
            attributes = sorted(schema.attributes) if has_attributes else []
            parts = slots[: len(schema.inputs)], slots[len(schema.inputs) :], attributes
            form = ";".join([str(schema.min_input), *map(",".join, parts)])
            if list(versions.values())[-1:] != [form]:
                versions[schema.since_version] = form
        rows.append(" ".join([name, *(f"{version};{form}" for version, form in versions.items())]))
    return "\n".join([f"# {title}", *(f"{number} {types}" for types, number in sets.items()), *rows, ""])


def schemas():
    return text("The standard's ops, in the layout that forms.py describes", schema_types, has_attributes=True)


def kernels():
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

    by_op = defaultdict(list)
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain:
            by_op[kernel.op_name].append(kernel)
    title = "ONNX Runtime's CPU kernels, in the layout that ops/onnx/forms.py describes"
    return text(title, lambda schema: kernel_types(schema, by_op[schema.name]), has_attributes=False)


if __name__ == "__main__":
    SCHEMAS.path.write_text(schemas())
    KERNELS.path.write_text(kernels())
