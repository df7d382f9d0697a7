"""Walk one connected graph with cycles. The shape is that of OpenAI's GraphWalks."""

from functools import partial

import numpy as np

from ..haystacks.haystack import Haystack, HaystackSpec
from ..haystacks.lines import Lines
from ..pool import Ints, Style
from ..solvers.graphwalks import solve
from ..task import FINAL_LINE, Dial, Draw, Puzzle, Task

_STYLE = Style(
    lead="",
    trail="\n",
    before="a1\n",
    closers=("# all edges are directed", "# in no order", "# list checked", "# checked"),
)
_MOST_ANSWERS = 32
_AROUND_CONTEXT = 160  # tokens, generously
_CORE_SHARE = 0.8  # of the edges. The rest make up the length, and are kept from changing the answer.


def _edges(spec: HaystackSpec) -> Haystack:
    # Eight hexadecimal digits, from a letter to a numeral, so that no name reads as a word or a number.
    numbers = spec.rng("nodes").choice(6 * 16**6 * 10, spec.size // 16, replace=False).tolist()
    nodes = [f"{0xA000000 + number // 10:x}{number % 10}" for number in numbers]
    return Haystack(None, _STYLE, data=Lines(spec, _STYLE, [nodes, (f" -> {node}\n" for node in nodes)]))


def _random_edges(rng: np.random.Generator, sources: Ints, targets: Ints, count: int) -> Ints:
    edges = np.stack([rng.choice(sources, count), rng.choice(targets, count)], axis=1)
    return edges[edges[:, 0] != edges[:, 1]]  # type: ignore[no-any-return]


def _walk(edges: Ints, start: int, depth: int) -> tuple[Ints, Ints]:
    """The nodes nearer than `depth`, nearest first, and those at just that depth."""
    nearer, frontier = np.empty(0, edges.dtype), np.array([start], edges.dtype)
    for _ in range(depth):
        nearer = np.concatenate([nearer, frontier])
        frontier = np.setdiff1d(edges[np.isin(edges[:, 0], frontier), 1], nearer)
    return nearer, frontier


def _build(draw: Draw) -> Puzzle:
    lines: Lines = draw.haystack.data
    rng, depth, parents = draw.rng, draw.knobs["depth"], draw.turn % 2
    fewest = 6 + 6 * depth
    count = max(fewest, int(_CORE_SHARE * (draw.room - _AROUND_CONTEXT) / lines.mean_tokens / 2))
    nodes = rng.permutation(len(lines.columns[0]))[:count].astype(np.intc)
    # A ring through all the nodes connects them and makes cycles. As many edges again are random.
    ring = np.stack([nodes, np.roll(nodes, 1)], axis=1)
    answers: Ints = nodes[:0]
    while not 2 <= len(answers) <= _MOST_ANSWERS:
        edges, centre = np.concatenate([ring, _random_edges(rng, nodes, nodes, count)]), rng.choice(nodes)
        nearer, frontier = _walk(edges, centre, depth)
        decisive = edges[:, 1] == centre if parents else np.isin(edges[:, 0], nearer)
        answers = np.unique(edges[decisive, 0]) if parents else frontier
    if parents:
        harmless = partial(_random_edges, rng, nodes, nodes[nodes != centre])
        question = "Which nodes have an edge that goes directly to {}?"
    else:
        harmless = partial(_random_edges, rng, nodes[~np.isin(nodes, nearer)], nodes)
        question = f"Which nodes are at a distance of exactly {depth} from {{}}?"
    name = lines.columns[0].text
    return Puzzle(
        question=question.format(name(centre)),
        outputs=list(map(name, answers)),
        evidence=draw.plant([lines.text(edge).strip() for edge in rng.permutation(edges[decisive])]),
        fill=partial(lines.fill, rng, edges[~decisive], harmless),
        least_fill=int(2 * fewest * lines.mean_tokens / _CORE_SHARE),
    )


TASKS = [
    Task(
        name="graphwalks",
        summary="Find the nodes at some distance, or a node's parents, in one connected graph with cycles",
        build=_build,
        solve=solve,
        instruction=(
            'Below is a directed graph, one edge a line. "A -> B" is an edge that goes from A to B. The '
            "distance from one node to another is the fewest edges that lead there, following the arrows."
        ),
        directions=f"{FINAL_LINE} all those nodes and no others.",
        haystack=_edges,
        scorer="nodes",
        reply_tokens=704,
        more_reply_tokens={"depth": 400},
        knobs={"depth": Dial(3, "the distance asked for; every other row asks for parents instead", high=5)},
        suites=("frontier",),
        shaped_like="OpenAI's GraphWalks",
    )
]
