"""Solve the tasks of the `frontier` suite."""

import json
import re
from collections import Counter
from itertools import zip_longest

from .hard import CODE


def solve_agent(context: str, question: str) -> list[str]:
    sku, units = re.findall(CODE, question)[0], None
    receipts: dict[str, int] = {}
    # A call that timed out is always retried, and the retry that succeeds stands for both.
    for tool, sent, got in re.findall(r'Call \w+: (\w+) (.+)\nResult \w+: (\{"status": "ok".*\})', context):
        if tool != "void_adjustment" and sku not in sent:
            continue
        call, result = json.loads(sent), json.loads(got)
        # A call has one entry, or a list of them with a list of receipts.
        issued = result.get("receipts", [result.get("receipt")])
        for entry, receipt in zip_longest(call.get("entries", [call]), issued):
            if tool == "void_adjustment":
                receipts.pop(entry["receipt"], None)
            elif entry["sku"] != sku:
                continue
            elif tool == "create_item":
                units = entry["units"]
            elif tool == "relabel_item":
                sku = entry["new_sku"]
            else:
                receipts[receipt] = entry["change"]
    return [] if units is None else [str(units + sum(receipts.values()))]


def solve_diffs(context: str, question: str) -> list[str]:
    """Replay one file's history. A change is a place (a line's number, or the path), before and after."""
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


def solve_graphwalks(context: str, question: str) -> list[str]:
    centre = re.findall(r"(\w+)\?", question)[0]
    edges = re.findall(r"(\w+) -> (\w+)", context)
    distance = re.search(r"exactly (\d+)", question)
    if not distance:
        return sorted({source for source, target in edges if target == centre} - {centre})
    seen = frontier = {centre}
    for _ in range(int(distance[1])):
        frontier = {target for source, target in edges if source in frontier} - seen
        seen = seen | frontier
    return sorted(frontier)


# The solver's own everyday knowledge.
_GOODS = {
    "fruit": "plum|melon|pear|pineapple|mango|cherr|lemon|grape",
    "tools": "hammer|pliers|saw|chisel|spanner|screwdriver|drill|crowbar",
    "clothing": "coat|sock|shirt|scarf|trousers|cardigan|skirt|pyjamas",
    "musical instruments": "violin|flute|drum|cello|banjo|oboe|trumpet|harp",
}
_NO_PURCHASE = re.compile("nearly|never|gave up|decided not|forgot|lacked")


def solve_ledger(context: str, question: str) -> list[str]:
    goods = re.compile(next(words for kind, words in _GOODS.items() if f"of {kind}" in question))
    purchases = [
        (month, branch)
        for month, branch, deed in re.findall(r"(\w+) \d+, (\w+): \w+ (.+)", context)
        if goods.search(deed) and not _NO_PURCHASE.search(deed)
    ]
    if "the most" in question:
        counts = Counter(branch for _, branch in purchases if branch in question)
        return [branch for branch in counts if counts[branch] == max(counts.values())]
    asked = re.findall(r"the (\w+) branch", question)[0]
    by_month = Counter(month for month, branch in purchases if branch == asked)
    months = re.search(r"in (\w+) than in (\w+)", question)
    return [str(by_month[months[1]] - by_month[months[2]] if months else by_month.total())]


def solve_mrcr(context: str, question: str) -> list[str]:
    number, request, prefix = re.findall(r"the (\d+)\w\w (.+?) that you wrote.* the code (\w+)", question)[0]
    replies = re.findall(rf"(?s)User: Write a {re.escape(request)}\.\nAssistant: (.+?)\n\n", context)
    return [prefix + reply for reply in list(dict.fromkeys(replies))[int(number) - 1 : int(number)]]
