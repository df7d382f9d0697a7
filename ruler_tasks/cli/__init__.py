"""Parse the command line, run the command, and turn any error into one line and an exit code.

Each command is a module with `USAGE` and `ABOUT` for its help, `configure(flags)` and
`execute(args) -> exit code`.
"""

import argparse
import errno
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from ..util.errors import InputError, WorkError
from ..util.version import VERSION
from .commands import COMMANDS, flags_of

_KEY_FLAG = re.compile(
    r"--?(?:[a-z]+[-_])?(?:api[-_]?)?key|--(?:api-|auth-|access-)?(?:token|password|secret)"
)
_KEY_SHAPE = re.compile(r"\b(?:sk-|AIza|hf_|gsk_|xai-)[\w.-]{8,}")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):  # what follows an unknown flag may be a key
            words = (word.partition("=")[0] for word in message.split() if word.startswith("--"))
            message = f"unrecognized arguments: {' '.join(words)}" if "--" in message else message
        message = _KEY_SHAPE.sub("[hidden]", message)
        raise InputError(f"{message} (see `{self.prog} --help`)")


def build_parser(chosen: Sequence[str], words: Sequence[str] = ()) -> Parser:
    """Build the parser. Only the chosen commands get their flags, so none pays for another's imports.

    `words` is the command line, whose `--config` file sets their defaults.
    """
    parser = Parser(
        prog="ruler-tasks",
        description="Measure how much of a language model's claimed context window really works.",
        epilog="To begin, see what a test would cost: ruler-tasks eval --model openai/gpt-6-luna --dry-run. "
        "Each command has its own --help.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ruler-tasks {VERSION}")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name in chosen:
            _configure(name, command, words)
    return parser


def _configure(name: str, parser: Parser, words: Sequence[str]) -> None:
    module = import_module(f".{name}", __name__)
    parser.usage, parser.description = f"%(prog)s {module.USAGE}", module.ABOUT
    parser.epilog = getattr(module, "EPILOG", None)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    configured = {}
    if file := _config_file(words):
        from .config import read_config

        configured = read_config(file, name, words)
    flags_of(name).add_to(parser, configured)
    add = parser.add_argument_group("any command").add_argument
    add("--config", metavar="FILE", help="take flags from this YAML or TOML file")
    add("--debug", action="store_true", help="show tracebacks")
    parser.set_defaults(execute=module.execute)


def _config_file(words: Sequence[str]) -> Path | None:
    finder = Parser(prog="ruler-tasks", add_help=False, allow_abbrev=False)
    finder.add_argument("--config", action="append", default=[])
    files = finder.parse_known_args(words)[0].config
    if len(files) > 1:
        raise InputError("--config is given twice: keep the experiment in one file")
    return Path(files[0]).expanduser() if files else None


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name or reply may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("ruler_tasks")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        _refuse_keys(words)
        args = build_parser([word for word in words if word in COMMANDS][:1], words).parse_args(words)
        args.typed = [word.partition("=")[0] for word in words]
        code = int(args.execute(args))
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # as in `ruler-tasks tasks | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in words:
            raise
        print("error:", " ".join(_explain(error).split()), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    finally:
        log.removeHandler(handler)


def _refuse_keys(words: Sequence[str]) -> None:
    for flag in (word.partition("=")[0] for word in words):
        if _KEY_FLAG.fullmatch(flag):
            raise InputError(
                f"{flag} is not a flag, since others could see the key: put it in an environment variable, "
                "and name that with --api-key-env"
            )


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted; the same command continues"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG) and error.filename:
        return f"cannot write {error.filename} ({error.strerror}): free some space, and repeat the command"
    if isinstance(error, InputError | WorkError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error} (--debug shows where)"
