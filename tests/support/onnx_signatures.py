"""Writes the table of ONNX signatures from the installed schemas: python -m support.onnx_signatures > FILE."""

from collections import defaultdict

import onnx.defs

OLDEST_OPSET = 7
UNBOUNDED = 2**31 - 1


def lines():
    versions = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            versions[schema.name].append(schema)
    for name, schemas in sorted(versions.items()):
        first = max((s.since_version for s in schemas if s.since_version <= OLDEST_OPSET), default=0)
        schemas = [schema for schema in schemas if schema.since_version >= first]
        counts = (
            min(s.min_input for s in schemas),
            max(s.max_input for s in schemas),
            max(s.max_output for s in schemas),
        )
        attributes = {f"{key}:{int(found.type)}" for schema in schemas for key, found in schema.attributes.items()}
        yield " ".join([name, *("*" if count == UNBOUNDED else str(count) for count in counts), *sorted(attributes)])


if __name__ == "__main__":
    print("# op, least inputs, most inputs, most outputs, then each attribute with the number of its kind")
    print("\n".join(lines()))
