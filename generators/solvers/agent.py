import json
import re
from itertools import zip_longest

from .text import CODE


def solve(context: str, question: str) -> list[str]:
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
