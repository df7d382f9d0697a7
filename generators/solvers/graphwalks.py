import re


def solve(context: str, question: str) -> list[str]:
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
