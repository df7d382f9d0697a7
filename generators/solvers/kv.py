import json
import re


def solve(context: str, question: str) -> list[str]:
    return values_at(context, re.findall(r"path (\S+)\?", question)[0])


def values_at(context: str, dotted: str) -> list[str]:
    top, *path = dotted.split(".")
    values = []
    for match in re.finditer(rf'"{re.escape(top)}": ', context):
        try:
            node = json.JSONDecoder().raw_decode(context, match.end())[0]
            for key in path:
                node = node[key]
        except (ValueError, KeyError, TypeError):  # the member is cut off, or has no such path
            continue
        values.append(str(node))
    return list(dict.fromkeys(values))
