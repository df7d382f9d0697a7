"""Whether the server cut prompts: proven by its counts, likely, or beyond checking."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import comb
from statistics import median, median_low
from typing import Literal, NamedTuple

from ..formats.runs import Prediction, Run
from ..scorers.meta import read_meta
from ..util.lengths import format_length
from ..util.text import plural
from .cells import Replies
from .server import token_ratio

_CURE = (
    "Raise the server's context size (--ctx-size in llama.cpp, the context length in LM Studio, "
    "OLLAMA_CONTEXT_LENGTH or --model ollama_chat/NAME for Ollama), and measure again with --fresh."
)

_CHANCE = 0.02  # that misses fall in so neat an order by luck


class Cut(NamedTuple):
    certainty: Literal["proven", "likely", "unchecked"]
    length: int
    """The shortest that it concerns."""
    tokens: int | None
    """How many the server keeps."""
    note: str

    @property
    def summary(self) -> str:
        length = format_length(self.length)
        return {
            "proven": f"The server cuts prompts from {length} up.",
            "likely": f"The server likely cuts prompts at {length}.",
            "unchecked": "Whether prompts were cut cannot be checked.",
        }[self.certainty]


def proven_cut(predictions: Iterable[Prediction]) -> Cut | None:
    if not (cut := [p for p in predictions if p.status == "input_truncated"]):
        return None
    length, counts = min(p.length for p in cut), [p.prompt_tokens for p in cut if p.prompt_tokens]
    tokens = median_low(counts) if counts else None
    note = (
        f"The server silently cuts prompts{f' at about {tokens:,} tokens' if tokens else ''}: "
        f"{plural(len(cut), 'row')} truncated (input_truncated), from {format_length(length)} up. "
        f"They say nothing about the model, so those lengths do not pass. {_CURE}"
    )
    return Cut("proven", length, tokens, note)


def find_cut(run: Run, cells: Mapping[tuple[str, int], Replies], first_failing: int | None) -> Cut | None:
    if proven := proven_cut(run.predictions):
        return proven
    header = run.header
    if header.reference or header.model.startswith(("local/", "python/")):
        return None
    by_length: defaultdict[int, list[Replies]] = defaultdict(list)
    for cell in sorted(cells.values(), key=lambda cell: cell.length):
        by_length[cell.length].append(cell)
    most = max((p.prompt_tokens or 0 for p in _answered(cells.values())), default=0)
    for length, own in by_length.items():
        capped = _counted_at(most, own, [cell for cell in cells.values() if cell.length < length])
        if capped or _only_the_start_is_missed(own):
            tokens, sign = None, "only evidence near their start was missed"
            if capped:
                tokens, sign = most, f"it counted them as {most:,} tokens, well short of what was sent"
            note = f"The server likely cuts prompts at {format_length(length)}: {sign}."
            return Cut("likely", length, tokens, f"{note} If so, the score there is not the model's. {_CURE}")
    failing = list(_answered(by_length.get(first_failing or 0, [])))
    if first_failing and failing and not header.imported and not any(p.prompt_tokens for p in failing):
        note = (
            "The server reports no token counts, so whether it cut prompts cannot be checked: "
            f"the failure at {format_length(first_failing)} may be a cut."
        )
        return Cut("unchecked", first_failing, None, note)
    return None


def _answered(cells: Iterable[Replies]) -> Iterable[Prediction]:
    return (reply.prediction for cell in cells for reply in cell.scored)


def _counted_at(ceiling: int, cells: list[Replies], shorter: list[Replies]) -> bool:
    """Another tokenizer changes every length alike. A cut gives one count, less than shorter rows imply."""
    rows = list(_answered(cells))
    at_ceiling = [p for p in rows if p.input_tokens and p.prompt_tokens and p.prompt_tokens >= ceiling - 2]
    if len(at_ceiling) < max(2, 0.8 * len(rows)):
        return False
    ratios = defaultdict(list)
    for p in _answered(shorter):
        if p.prompt_tokens and p.input_tokens:
            ratios[p.task].append(token_ratio(p.input_tokens, p.prompt_tokens))
    usual = {task: median(own) for task, own in ratios.items()}
    sent = [(p.input_tokens or 0) * usual.get(p.task, 0.93 * read_meta(p.meta).ratio) for p in at_ceiling]
    return median(ceiling / tokens for tokens in sent) < 0.95


def _only_the_start_is_missed(cells: list[Replies]) -> bool:
    """A model misses evidence here and there. A server that drops the start loses all before one depth."""
    rows = [reply for cell in cells for reply in cell.scored if reply.prediction.depths]
    wrong = [min(reply.prediction.depths) for reply in rows if reply.value < 1]
    right = [min(reply.prediction.depths) for reply in rows if reply.value == 1]
    # Tasks put the cut at slightly different depths.
    if not wrong or not right or max(wrong) > min(right) + 2:
        return False
    # One miss may fall anywhere, and a cut would have lost the other rows at the same depth too.
    if len(wrong) <= max(1, sum(depth <= max(wrong) for depth in right)):
        return False
    return 1 / comb(len(rows), len(wrong)) < _CHANCE
