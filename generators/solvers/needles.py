import re

KEY = r"[a-z0-9]+(?:-[a-z0-9]+)+"
VALUE = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{7}"


def solve(context: str, question: str) -> list[str]:
    values = []
    for key in re.findall(KEY, question):
        values += re.findall(rf" for {key} is ({VALUE})\.", context)
    return list(dict.fromkeys(values))
