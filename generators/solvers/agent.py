import json
import re

from .text import CODE


def solve(context: str, question: str) -> list[str]:
    sku, units = re.findall(CODE, question)[0], None
    receipts: dict[str, int] = {}
    # A call that timed out is always retried, and the retry that succeeds stands for both.
    for tool, sent, got in re.findall(r'Call \w+: (\w+) (.+)\nResult \w+: (\{"status": "ok".*\})', context):
        arguments = json.loads(sent)
        if tool == "void_adjustment":
            receipts.pop(arguments["receipt"], None)
        elif arguments["sku"] != sku:
            continue
        elif tool == "create_item":
            units = arguments["units"]
        elif tool == "relabel_item":
            sku = arguments["new_sku"]
        else:
            receipts[json.loads(got)["receipt"]] = arguments["change"]
    return [] if units is None else [str(units + sum(receipts.values()))]
