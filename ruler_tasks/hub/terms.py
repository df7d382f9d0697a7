"""Work out the licence and the credits of a repository."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from ..formats.dataset import dataset_of
from ..generators.haystacks.questions import HOTPOT, HUB_SOURCES, SQUAD
from ..generators.registry import get_task
from ..scorers.meta import read_meta
from ..util.errors import unknown_name
from .contents import RepoDataset

log = logging.getLogger(__name__)

_QUESTION_CREDITS = {
    SQUAD: "SQuAD (Rajpurkar, Zhang, Lopyrev and Liang, 2016)",
    HOTPOT: "HotpotQA (Yang, Qi, Zhang, Bengio, Cohen, Salakhutdinov and Manning, 2018)",
}
# The Hub refuses a card with any other licence, but only at the last commit.
_KNOWN = """
afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5
cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0
cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0
cdla-permissive-2.0 cdla-sharing-1.0 creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0
etalab-2.0 eupl-1.1 eupl-1.2 fair-noncommercial-research-license gemma gfdl gpl gpl-2.0 gpl-3.0 h-research
intel-research isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3 llama4 lppl-1.3c
mit mpl-2.0 ms-pl ncsa odbl odc-by ofl-1.1 open-mdw openrail openrail++ osl-3.0 other pddl postgresql unknown
unlicense wtfpl zlib grok2-community openmdw-1.0 openmdw-1.1
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    license: str
    credit: str | None
    questions: list[str]
    """The rows name these as the sources of their questions: Hub datasets, or the user's files."""


def checked_licence(name: str) -> str:
    """Return a licence's identifier as the Hub spells it, or refuse one that the Hub does not know."""
    if (name := name.strip().lower()) not in _KNOWN.split():
        raise unknown_name("--license among the Hub's identifiers,", name, _KNOWN.split())
    return name


def terms_of(datasets: Sequence[RepoDataset], license: str | None, credit: str | None) -> Terms:
    """Return the terms for the card. With no `license` given, it follows from the text in the rows."""
    questions = list(dict.fromkeys(name for dataset in datasets for name in _question_sources(dataset)))
    own_texts = [
        dataset.settings.get(name)
        for dataset in datasets
        for name in ("haystack", "qa_source")
        if name in dataset.manifest.sources
    ]
    if own_texts and license is None:
        log.warning(
            "warning: the rows hold text of %s, so the licence is unknown: give --license", own_texts[0]
        )
    if question_credits(questions) and license not in (None, "cc-by-sa-4.0"):
        log.warning("warning: the QA rows are CC BY-SA 4.0 whatever --license says, and the card says so")
    usual = "unknown" if own_texts else "cc-by-sa-4.0" if question_credits(questions) else "mit"
    return Terms(license=license or usual, credit=credit, questions=questions)


def question_credits(sources: list[str]) -> list[str]:
    """Return a line of credit for each of the sources that is a known dataset on the Hub."""
    return [
        f"{_QUESTION_CREDITS[kind]}, from [{name}](https://huggingface.co/datasets/{name}) at `{commit}`"
        for kind, (name, _, commit) in HUB_SOURCES.items()
        if name in sources
    ]


def _question_sources(dataset: RepoDataset) -> list[str]:
    """Return the source that each file's first row names. `verify` reports a row that cannot be read."""
    sources = []
    for cell in dataset_of(dataset.source, dataset.manifest).cells:
        try:
            if get_task(cell.task).needs_questions:
                sources.append(read_meta(next(cell.read()).meta).source)
        except (ValueError, TypeError, LookupError, StopIteration):
            continue
    return list(filter(None, sources))
