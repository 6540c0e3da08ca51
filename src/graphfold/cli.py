"""The `graphfold` command. Exit status: 0 done, 1 the models differ, 2 anything else."""

import argparse
import contextlib
import io
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TextIO

from graphfold import __version__
from graphfold.errors import GraphfoldError, OptionError, VerificationError, unknown_name
from graphfold.options import OPTIONS, Options, flag
from graphfold.report.text import Style, printable

_OF_WRITING = ("external_data", "verify", "verify_data", "rtol", "atol")
_OF_INTERFACE = list(OPTIONS)[: list(OPTIONS).index("target")]
_OF_VERIFYING = (*_OF_INTERFACE, "float16", "verify_data", "rtol", "atol")
_COMMANDS = {
    "optimize": ("write a simpler model that computes the same", ("IN", "OUT"), list(OPTIONS)),
    "inspect": (
        "describe a model, and what optimizing it would gain",
        ("MODEL",),
        [keyword for keyword in OPTIONS if keyword not in _OF_WRITING],
    ),
    "verify": ("run two models and compare their results", ("A", "B"), _OF_VERIFYING),
    "rules": ("list every rule, by pass", (), ["extensions"]),
    "targets": ("list the programs that --target can name", (), ["extensions"]),
}


def main(arguments: Sequence[str]) -> int:
    """Run one command. Whatever goes wrong is told in one line."""
    status = 2
    try:
        given = _parse(arguments)
        if isinstance(given, str):
            _say(given, sys.stdout)
            return 0
        options = Options(**{keyword: setting for keyword, setting in vars(given).items() if keyword in OPTIONS})
        text = _execute(given, options)
        if not given.quiet:
            _say(text, sys.stdout)
        return 0
    except GraphfoldError as error:
        problem = str(error)
        status = 1 if isinstance(error, VerificationError) and error.is_different else 2
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    except MemoryError:
        problem = "out of memory"
    except Exception as error:
        problem = f"internal error, which --verbose traces: {error!r}"
        if {"-v", "--verbose"} & {*arguments}:
            sys.excepthook(type(error), error, error.__traceback__)
    with contextlib.suppress(OSError):
        _say(f"graphfold: {printable(problem)}", sys.stderr)
    return status


def _execute(given: argparse.Namespace, options: Options) -> str:
    """Do the work, and return what there is to say about it."""
    from graphfold import api, pipeline
    from graphfold.report import progress, terminal

    style = Style(sys.stdout)
    with progress.shown(sys.stderr, enabled=not given.quiet) as bar:
        if given.command == "optimize":
            report = api.transform(given.IN, Path(given.OUT), options, bar, keep=False)
            text = "" if given.quiet else terminal.summary(report, style, verbose=given.verbose)
        elif given.command == "inspect":
            text = terminal.description(api.transform(given.MODEL, None, options, bar), style, verbose=given.verbose)
        elif given.command == "verify":
            bar.begin("Verifying")
            verdict = api.compare(given.A, given.B, options)
            api.require_same(verdict)
            text = printable(verdict.message)
        elif given.command == "targets":
            text = terminal.target_list(pipeline.own_targets(options), style)
        else:
            text = terminal.catalogue(pipeline.all_rules(options), style)
    return text


def _say(text: str, stream: TextIO) -> None:
    with contextlib.suppress(BrokenPipeError):  # A reader that has seen enough, such as `head`, is no failure.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        print(text, file=stream, flush=True)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see {self.prog} --help)")


def _parse(arguments: Sequence[str]) -> argparse.Namespace | str:
    """The arguments, or the whole answer to --help or --version. Only one command's parser is built."""
    command, *rest = arguments or [""]
    if command in ("-h", "--help", "help"):
        return _parse([*rest[:1], "--help"]) if rest and rest[0] in _COMMANDS else _overview()
    if "--version" in arguments or command == "-V":
        return f"graphfold {__version__}"
    if command not in _COMMANDS:
        if not command.isalpha():
            raise OptionError("start with a command, as in `graphfold optimize IN OUT` (see graphfold --help)")
        raise unknown_name("command", command, _COMMANDS)
    purpose, files, keywords = _COMMANDS[command]
    parser = _Parser(
        prog=f"graphfold {command}", description=f"{purpose.capitalize()}.", allow_abbrev=False, add_help=False
    )
    parser.formatter_class = partial(argparse.HelpFormatter, max_help_position=34, width=120)
    parser.usage = " ".join(["%(prog)s", *files, "[options]"])
    add = parser.add_argument_group("options").add_argument  # The parser's own loads its colour themes, in 10 ms.
    for file in files:
        add(file, help=argparse.SUPPRESS)
    for keyword in keywords:
        add(flag(keyword), **_argument(keyword))
    add("-q", "--quiet", action="store_true", help="print nothing but errors")
    add("-v", "--verbose", action="store_true", help="also list the rules, and what was left and why")
    if {"-h", "--help"} & {*rest}:
        return parser.format_help().rstrip()
    given, extra = parser.parse_known_args(rest, argparse.Namespace(command=command))
    if extra:
        raise _unexpected(extra, map(flag, keywords))
    return given


def _argument(keyword: str) -> dict[str, Any]:
    option = OPTIONS[keyword]
    purpose = option.purpose.replace("%", "%%")
    if not option.metavar:
        return {"action": "store_true", "help": purpose}
    metavar = option.metavar if option.metavar.endswith(",...") else option.metavar.removesuffix("...")
    return {"action": "append" if option.repeats else "store", "metavar": metavar, "help": purpose}


def _unexpected(extra: Sequence[str], flags: Iterable[str]) -> OptionError:
    for word in extra:
        if word.startswith("-"):
            return unknown_name("option", word.partition("=")[0], [*flags, "--quiet", "--verbose"])
    return OptionError(f"one argument too many: {extra[0]!r}; an option takes one value, so repeat it for more")


def _overview() -> str:
    lines = [f"  {' '.join([name, *files]):18}{purpose}" for name, (purpose, files, _) in _COMMANDS.items()]
    return "\n".join(
        [
            "usage: graphfold COMMAND [options]\n",
            "Makes ONNX models, SavedModels and frozen TensorFlow graphs smaller and faster.\n",
            *lines,
            "\n`graphfold COMMAND --help` lists a command's options, and `graphfold --version` gives the version.",
        ]
    )
