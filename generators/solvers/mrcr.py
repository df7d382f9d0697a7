import re


def solve(context: str, question: str) -> list[str]:
    number, request, prefix = re.findall(r"the (\d+)\w\w (.+?) that you wrote.* the code (\w+)", question)[0]
    replies = re.findall(rf"(?s)User: Write a {re.escape(request)}\.\nAssistant: (.+?)\n\n", context)
    return [prefix + reply for reply in list(dict.fromkeys(replies))[int(number) - 1 : int(number)]]
