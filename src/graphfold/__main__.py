"""The `graphfold` command."""

import argparse
import json
import sys

from graphfold.api import optimize_file
from graphfold.errors import GraphfoldError


def run() -> None:
    parser = argparse.ArgumentParser(prog="graphfold")
    parser.add_argument("command", choices=["optimize"])
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--outputs", type=lambda text: text.split(","), default=[])
    parser.add_argument("--bind", action="append", default=[])
    parser.add_argument("--skip", action="append", default=[])
    args = parser.parse_args()
    bind = {name: json.loads(value) for name, _, value in (item.rpartition("=") for item in args.bind)}
    try:
        optimize_file(args.source, args.target, outputs=args.outputs, bind=bind, skip=args.skip)
    except GraphfoldError as error:
        print(f"graphfold: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    run()
