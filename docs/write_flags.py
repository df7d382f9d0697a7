"""Write flags.md from each command's own help: `python docs/write_flags.py`. A test holds the two equal."""

import argparse
import re
from pathlib import Path

from ruler_tasks.cli import COMMANDS, Parser, configured

PAGE = Path(__file__).with_name("flags.md")


class Rows(argparse.HelpFormatter):
    """It prints each flag on one line, which then becomes a row of a table."""

    def __init__(self, prog):
        super().__init__(prog, max_help_position=10**4, width=10**5)


def flags_of(command):
    parser = configured(command, Parser())
    parser.formatter_class, parser.description, parser.epilog = Rows, None, None
    rows = re.findall(r"(?m)^  (\S+(?: \S+)*) {2,}(\S.*)", parser.format_help())
    return [row for row in rows if row[0] not in ("-h, --help", "--config FILE", "--debug")]


def page():
    commands = {command: flags_of(command) for command in COMMANDS}
    lines = [
        "# Flags",
        "",
        "Generated from `--help` by `docs/write_flags.py`.",
        "Every command also takes [`--config FILE`](config.md) and `--debug`.",
    ]
    for command, rows in commands.items():
        lines += ["", f"## {command}", "", f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}."]
        shared = [row for row in rows if command != "eval" and row in commands["eval"]]
        if shared:
            lines[-1] += " As for `eval`: " + ", ".join(f"`{flag.split()[0]}`" for flag, _ in shared) + "."
        lines += ["", "| Flag | Meaning |", "|---|---|"]
        for flag, meaning in (row for row in rows if row not in shared):
            lines.append(
                " | ".join(cell.replace("|", r"\|") for cell in ("", f"`{flag}`", meaning, "")).strip()
            )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
