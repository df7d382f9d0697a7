"""Read a user's own questions, from a CSV or JSONL file of `question`, `answer` and `document`."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...scorers.values import has_word
from ..conversation import without_labels
from ..errors import InputError
from ..textfiles import csv_records, open_text, read_json_records

Trim = Callable[[str], str]

_NAMES = {
    "question": ("question", "questions", "query"),
    "answer": ("answer", "answers"),
    "document": ("document", "documents", "doc", "context", "passage", "text"),
}


@dataclass(frozen=True, slots=True)
class QuestionAndDocument:
    text: str
    answers: list[str]
    """They are spelt as in the document. There are none if it does not hold the answer."""
    document: str


def is_own_file(path: Path) -> bool:
    """Tell a file of plain questions from one in SQuAD's or HotpotQA's format."""
    with open_text(path, spreadsheet=path.suffix.lower() not in (".json", ".jsonl")) as file:
        head = file.read(1_000_000)
    if not head.lstrip().startswith(("{", "[")):
        return path.suffix.lower() not in (".json", ".jsonl")
    theirs = r'"(?:paragraphs|supporting_facts)"\s*:|"answers"\s*:\s*(?:\{|\[\s*[{\]])'
    return bool(re.search(r'(?i)"(?:answers?|document)\s*"\s*:', head)) and not re.search(theirs, head)


def read_own_questions(path: Path, trim: Trim) -> list[QuestionAndDocument]:
    """Read the file. An answer that its document lacks is sought again as `trim` leaves it."""
    questions = {}
    for line, record in _records(path):
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {line}: not an object with question, answer and document; mend it"
            )
        fields = {name.strip().lower(): value for name, value in record.items()}
        values = {
            wanted: next((fields[name] for name in names if fields.get(name) not in (None, "", [])), None)
            for wanted, names in _NAMES.items()
        }
        if missing := [name for name, value in values.items() if value is None or not str(value).strip()]:
            raise InputError(f"{path}, line {line}: there is no {' and no '.join(missing)}; add it")
        if not isinstance(values["document"], str) or isinstance(values["answer"], dict):
            raise InputError(f"{path}, line {line}: the document must be text, and the answer text or a list")
        document = _tidy(values["document"])
        given = values["answer"] if isinstance(values["answer"], list) else [values["answer"]]
        spelt = list(filter(None, (_as_spelt(_tidy(str(answer)), document, trim) for answer in given)))
        spelt += [" ".join(answer.split()) for answer in spelt]  # a line of the document may end inside it
        text = " ".join(_tidy(str(values["question"])).split())
        questions[text, document] = QuestionAndDocument(text, list(dict.fromkeys(spelt)), document)
    if not questions:
        raise InputError(f"{path} has no questions: give rows of question, answer and document")
    return list(questions.values())


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    with open_text(path, spreadsheet=True) as file:
        is_json = file.read(4096).lstrip().startswith(("{", "["))
    return read_json_records(path) if is_json else csv_records(path, list(_NAMES.values()))


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    lines = text.replace("\ufeff", "").replace("\0", "").splitlines()
    # A document may become a turn of a chat.
    return without_labels("\n".join(line.rstrip() for line in lines).strip())


def _as_spelt(answer: str, document: str, trim: Trim) -> str | None:
    """Find the answer in its document, whatever its letter case and its spaces."""
    for words in (answer.split(), trim(answer).split()):
        for match in re.finditer(r"\s+".join(map(re.escape, words)), document, re.I) if words else ():
            if has_word(document, match[0]):
                return match[0]
    return None
