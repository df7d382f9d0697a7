import re


def solve(context: str, question: str) -> list[str]:
    """Replays one file's history. A change is a place (a line's number, or the path), before and after."""
    path, name = re.findall(r"When (\S+) was added, it defined (?:the function )?(\w+)", question)[0]
    file: dict[int | str, str] = {"path": path}
    changes: dict[str, tuple[int | str, str, str]] = {}
    wanted = 0
    for commit, text in re.findall(r"(?s)commit (\w+)\n(.*?)\n\n", context):
        if f"--- /dev/null\n+++ b/{path}\n" in text:
            for number, line in enumerate(text.partition(" @@\n")[2].split("\n"), 1):
                file[number] = line[1:]
                if re.search(rf"\b{name}\b", line):
                    wanted = number + line.startswith("+def")
        elif change := _change(text, file["path"], changes):
            changes[commit] = change
            file[change[0]] = change[2]
    return re.findall(r"\d+$", file.get(wanted, ""))


def _change(
    text: str, path: str, changes: dict[str, tuple[int | str, str, str]]
) -> tuple[int | str, str, str] | None:
    if undone := changes.get(text.removeprefix("Revert commit ")):
        return undone[0], undone[2], undone[1]
    if f"rename from {path}\n" in text:
        return "path", path, text.rpartition("rename to ")[2]
    if f"--- a/{path}\n" in text:
        start, before, old, new = re.findall(r"@@ -(\d+).*\n((?: .*\n)*)-(.*)\n\+(.*)", text)[0]
        return int(start) + before.count("\n"), old, new
    return None
