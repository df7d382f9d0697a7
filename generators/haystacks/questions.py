"""Real questions with their paragraphs, from SQuAD, HotpotQA, or a file in the format of either."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..textfiles import read_text

SQUAD, HOTPOT = "SQuAD", "HotpotQA"

# Dataset, config and commit. The commit is pinned so that a row never changes.
HUB_SOURCES = {
    SQUAD: ("rajpurkar/squad", "plain_text", "7b6d24c440a36b6815f21b70d25016731768db1f"),
    HOTPOT: ("hotpotqa/hotpot_qa", "distractor", "1908d6afbbead072334abe2965f91bd2709910ab"),
}


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    answers: list[str]
    gold: list[int]
    """The paragraphs that hold the answer."""
    related: list[int]
    """Paragraphs that the source chose to mislead."""


@dataclass(slots=True)
class Corpus:
    format: str
    source: str
    questions: list[Question] = field(default_factory=list)
    paragraphs: dict[str, int] = field(default_factory=dict)

    def number(self, paragraph: str) -> int:
        text = " ".join(paragraph.encode(errors="replace").decode().replace("\ufeff", "").split())
        return self.paragraphs.setdefault(text, len(self.paragraphs))

    def add(self, question: str, answers: Iterable[str], gold: list[str], related: list[str]) -> None:
        numbers = [self.number(text) for text in gold], [self.number(text) for text in related]
        # Recall looks for the answer's text, so yes-or-no and unanswerable questions are left out.
        text = " ".join(" ".join(gold).split())
        tidy = dict.fromkeys(" ".join(answer.split()) for answer in answers)
        found = [answer for answer in tidy if answer and answer in text and answer not in ("yes", "no")]
        if found and question.strip():
            self.questions.append(Question(" ".join(question.split()), found, *numbers))


def stand_in(wanted: str | None, depths: Sequence[float]) -> str | None:
    """Words for a row whose question is of the other format. Only HotpotQA's have several gold paragraphs."""
    found = HOTPOT if len(depths) > 1 else SQUAD
    if not wanted or not depths or found == wanted:
        return None
    return f"a stand-in: its questions are in {found}'s format, and are not {wanted}'s"


def source_files(source: str) -> list[Path]:
    names = [source] if Path(source).expanduser().exists() else source.split(",")
    return [Path(name.strip()).expanduser() for name in names]


def load_corpus(wanted: str, source: str | None, *, long: bool) -> Corpus:
    """The user's file of the wanted format, else their first, else the Hub's. `long` adds filler."""
    if not source:
        return _from_hub(wanted, long)
    corpora = [_from_file(path) for path in source_files(source)]
    return next((corpus for corpus in corpora if corpus.format == wanted), corpora[0])


def _from_hub(wanted: str, long: bool) -> Corpus:
    import datasets

    name, config, revision = HUB_SOURCES[wanted]
    corpus = Corpus(wanted, name)
    try:
        for record in datasets.load_dataset(name, config, split="validation", revision=revision):
            _add(corpus, record)
        if long and wanted == SQUAD:  # its validation paragraphs run out near 300K tokens
            for text in datasets.load_dataset(name, config, split="train", revision=revision)["context"]:
                corpus.number(text)
    except Exception as error:  # datasets passes on the errors of many libraries
        raise InputError(
            f"cannot load {name} from the Hugging Face Hub ({type(error).__name__}): "
            f"go online, or give a file in {wanted}'s JSON format with --qa-source"
        ) from error
    return corpus


def _from_file(path: Path) -> Corpus:
    corpus, count = Corpus(SQUAD, path.name), 0
    text = read_text(path)
    try:
        for count, record in enumerate(_records(text), 1):  # noqa: B007 (the error names it)
            corpus.format = HOTPOT if "supporting_facts" in record else SQUAD
            _add(corpus, record)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}); mend it") from error
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not SQuAD or HotpotQA JSON near question {max(1, count)} ({error!r}): mend it"
        ) from error
    if not corpus.questions:
        raise InputError(f"{path} has no question whose answer is in its paragraph: give another file")
    return corpus


def _records(text: str) -> Iterator[Mapping[str, Any]]:
    """One record a question, from the original files or the JSONL that `datasets` exports."""
    decoder, at = json.JSONDecoder(), 0
    while at < len(text):
        if text[at].isspace():
            at += 1
            continue
        value, at = decoder.raw_decode(text, at)
        items = value.get("data", [value]) if isinstance(value, dict) else value
        for item in items:
            for paragraph in item.get("paragraphs", []):
                empty = [{"question": "", "answers": []}]  # a paragraph with no questions is still filler
                yield from ({**qa, "context": paragraph["context"]} for qa in paragraph["qas"] or empty)
            if "paragraphs" not in item:
                yield item


def _add(corpus: Corpus, record: Mapping[str, Any]) -> None:
    """The Hub stores as columns what the original files store as lists."""
    if "supporting_facts" not in record:
        answers = record["answers"]
        texts = answers["text"] if isinstance(answers, dict) else [answer["text"] for answer in answers]
        corpus.add(record["question"], map(str, texts), [record["context"]], [])
        return
    context, facts = record["context"], record["supporting_facts"]
    pages = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
    titles = facts["title"] if isinstance(facts, dict) else [title for title, _ in facts]
    texts = {title: f"{title}. {' '.join(sentences)}" for title, sentences in pages}
    gold = [text for title, text in texts.items() if title in titles]
    corpus.add(
        record["question"], [str(record["answer"])], gold, [t for t in texts.values() if t not in gold]
    )
