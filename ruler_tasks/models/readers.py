"""Each reference reader takes one fixed shortcut. None is tuned: if one passes, the task must change."""

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial

from ..generators.row import Row
from ..generators.sentences import quick_sentences
from ..generators.settings import Settings
from ..generators.solving import solve_row
from ..generators.tokenizer import load_tokenizer
from ..scorers.registry import get_scorer
from ..scorers.scorer import AnswerKey
from ..util.errors import InputError, unknown_name
from ..util.lengths import parse_length
from .filters import RANKINGS, passages_of, words_of

Reader = Callable[[Row], str]

PREFIX = "baseline/"
FILTER_TOKENS = 4000
_NOT_FOUND = "Answer: NOT FOUND"
_REVERT = re.compile(r"^Revert ", re.MULTILINE)


def get_reader(name: str) -> Reader:
    name = name.strip().lower().removeprefix(PREFIX)
    if name.startswith("window-"):
        return partial(_window, parse_length(name.removeprefix("window-")))
    if name not in _READERS:
        raise unknown_name("reference reader", name, [*_READERS, "window-4k"])
    return _READERS[name]


def solver_reply(row: Row, context: str) -> str:
    """Answer with the task's solver on `context`, or else with any right answer that is in sight there."""
    try:
        answers = solve_row(row, context)
    except InputError:  # a task that is not installed here, such as an imported one
        answers = None
    scorer = get_scorer(row.scorer)
    if answers is None:
        # A text to be copied may have to follow a prefix, which only the question holds.
        seen = [text for text in row.outputs if text[len(text) // 2 if scorer.verbatim else 0 :] in context]
        answers = seen[: 1 if scorer.any_one else None]
    return scorer.write(answers)


def filtered(row: Row, name: str) -> dict[int, int]:
    """Return the passages that the filter of this name keeps, best first, with their tokens."""
    passages, count = passages_of(row.context), _counter(row)
    kept, left = {}, FILTER_TOKENS
    for number in RANKINGS[name](passages, row.question):
        if (size := count(passages.texts[number].rstrip(" "))) > left:
            break
        kept[number], left = size, left - size
    return kept


def _after_filter(name: str, row: Row) -> str:
    return solver_reply(row, passages_of(row.context).joined(filtered(row, name)))


def _counter(row: Row) -> Callable[[str], int]:
    """Return the row's token counter, or the default one if another tool's row names none."""
    return load_tokenizer(row.tokenizer or Settings.tokenizer).count


def last_tokens(row: Row, tokens: int) -> str:
    """Return as much of the end of the context as fits in that many tokens, to within 1%."""
    text, count = row.context[-tokens * 16 :], _counter(row)
    while (size := count(text)) > tokens:
        text = text[len(text) - min(len(text) - 1, int(len(text) * min(0.998, 1.002 * tokens / size))) :]
    return text


def _window(tokens: int, row: Row) -> str:
    return solver_reply(row, last_tokens(row, tokens))


def _ignore_reverts(row: Row) -> str:
    """Solve the task as if nothing were ever reverted. Where nothing is, this shortcut has no answer."""
    texts = passages_of(row.context).texts
    kept = [text for text in texts if not _REVERT.search(text)]
    return solver_reply(row, "".join(kept)) if len(kept) < len(texts) else _NOT_FOUND


@lru_cache(maxsize=1)
def _sentences(context: str) -> tuple[list[str], list[list[str]]]:
    sentences = [sentence.strip() for sentence in quick_sentences(context) if sentence.strip()] or [""]
    return sentences, [words_of(sentence) for sentence in sentences]


def _content_words(question: str) -> list[str]:
    from ..util.bm25 import STOP_WORDS

    return [word for word in words_of(question) if word not in STOP_WORDS]


def _grep(row: Row) -> str:
    sentences, words = _sentences(row.context)
    wanted = set(_content_words(row.question))
    return sentences[max(range(len(sentences)), key=lambda n: len(wanted.intersection(words[n])))]


def _bm25(row: Row) -> str:
    from ..util.bm25 import KeywordIndex

    sentences, words = _sentences(row.context)
    index = KeywordIndex(map(" ".join, words), term=str)
    scores = sum(map(index.scores, _content_words(row.question)), index.scores(""))
    return sentences[int(scores.argmax())]


def _odd_one_out(row: Row) -> str:
    """Return the sentence whose words are rarest in this context. It never looks at the question."""
    sentences, words = _sentences(row.context)
    rarity = {word: -math.log(count) for word, count in Counter(w for each in words for w in each).items()}

    def oddness(n: int) -> float:
        # Very short sentences are odd by chance.
        return sum(map(rarity.__getitem__, words[n])) / len(words[n]) if len(words[n]) > 3 else -math.inf

    return sentences[max(range(len(sentences)), key=oddness)]


def _by_form(row: Row) -> str:
    """Give the first value that has the answer's shape. It never looks at the question."""
    shape = AnswerKey(row.outputs, meta=row.meta).shape
    first = shape and shape.search(row.context)
    return f"Answer: {first[0]}" if first else _NOT_FOUND


def _no_context(row: Row) -> str:
    """Guess from the question alone: one of its choices, a small count, or that it is not there."""
    if choice := re.search(r" or ([\w-]+)\?$", row.question):
        return f"Answer: {choice[1]}"
    return "Answer: 7" if row.question.lower().startswith("how many") else _NOT_FOUND


_READERS: dict[str, Reader] = {
    "solver": lambda row: solver_reply(row, row.context),
    "grep": _grep,
    "bm25": _bm25,
    "odd-one-out": _odd_one_out,
    "form": _by_form,
    "echo": lambda row: row.input,
    "no-context": _no_context,
    "ignore-reverts": _ignore_reverts,
    **{name: partial(_after_filter, name) for name in RANKINGS},
}
