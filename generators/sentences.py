"""Cut text into sentences, lines and records.

`sentence_spans` is for whoever searches a context: memory systems, reference readers and diagnoses. It is
quick, and knows no abbreviations. `pieces` and `sentences` cut a haystack, so they are careful, and any edit
to them changes rows. The solvers find their own sentences, to stay independent.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

_STOPS = ".!?।؟"
_WIDE_STOPS = "。！？"  # no space follows these
_CLOSING_MARKS = "\"'”’)）」』"
_LONGEST_PIECE = 600
_LONGEST_RECORD = 1600  # the packer could not close the gap that a longer piece leaves
_SHORTEST_PIECE = 12
_BOUNDARY = re.compile(
    r"""(?:[.!?…।؟][\"'”’»)\]]*(?=\s+(?P<next>\S))|[。！？][”’」』）]*|(?<=\S)(?=[ \t]*\n[ \t]*\n))"""
)
_TITLES = r"(?:\b[A-Z]|\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|No|Fig|Gen|Sen|Rev|Jr|vs|e\.g|i\.e|\d))\.$"
_MORE_ABBREVIATIONS = re.compile(
    rf"{_TITLES}|\b\w{{1,2}}\.\w{{1,2}}\.$|\b(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|Sr|Sra|Mme|Mlle|Hr"
    r"|Fr|Nr|Gov|Rep|Pres|Hon|Capt|Col|Maj|Lt|Sgt|Adm|Messrs|Inc|Ltd|Co|Corp|Bros|Dept|Univ|Assn|Ave|Blvd|Rd"
    r"|Ft|Art|Sec|Ch|Figs|Eqs?|Tab|Refs?|Nos|[Vv]ol|[Aa]pprox|[Cc]f|etc|al|ca|pp?|v|viz|resp|incl|est|fig|eq"
    r"|bzw|usw|vgl|ggf)\.$"
)
# Each with how many characters it looks back. The first must stay as it is, or old rows would change.
_FIRST_ABBREVIATIONS = re.compile(_TITLES), 6
_ABBREVIATIONS = _MORE_ABBREVIATIONS, 8
# Code, JSON, a log or a table, by how a line starts or ends.
_STRUCTURED = re.compile(
    r"""^\s*(?:[{\[]+\s*["{\[]|[}\])]|"[^"]*":|[\w.\[\]]+ [-+:]?= |[\w.]+\("""
    r"|\[?\d{4}-\d\d-\d\d|\||//|```|</?\w+[ >]"
    r"|#include|(?:def|class|import|from|if|elif|else|for|while|try|except|with)\b.*:$|import [\w.]+$)"
    r"|^ {4}.*[;)]$|[{}\[(]$|\);$"
)
_MARKS = re.compile(r'"(?:[^"\\\n]|\\.){0,2000}"|[{\[(]|(?P<record>[}\]],)|[}\])]|(?P<line>\n)')


def pieces(text: str) -> Iterator[str]:
    """Cut prose into sentences, and anything else into whole lines or records."""
    if is_structured(text):
        yield from _records(text)
        return
    blocks = re.split(r"(?<=\S)(?=\n\n)", text)
    for structured, run in groupby(blocks, is_structured):
        joined = "".join(run)
        yield from _records(joined) if structured else sentences(joined, _ABBREVIATIONS)


def sentence_spans(text: str) -> NDArray[np.int64]:
    """Return each sentence's start and end. One starts after a line break, two spaces or a stop."""
    # As arrays, since a regular expression takes ten times as long.
    if text.isascii():
        codes = np.frombuffer(text.encode(), "u1")
    else:
        codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    blank, two_before, just_before = codes <= ord(" "), codes[:-2], codes[1:-1]
    starts = blank[:-2] | (just_before == ord("\n"))
    for stop in filter(text.__contains__, _STOPS + _WIDE_STOPS):
        starts |= two_before == ord(stop)
    starts &= blank[1:-1]
    for stop in filter(text.__contains__, _WIDE_STOPS):
        starts |= just_before == ord(stop)
    return spans_between(np.flatnonzero(starts & ~blank[2:]) + 2, len(text))


def quick_sentences(text: str) -> list[str]:
    """Return the texts of `sentence_spans`, which join into the whole text."""
    return [text[start:end] for start, end in sentence_spans(text).tolist()]


def spans_between(cuts: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """Return the spans that cover a text of this size when it is cut at these offsets."""
    edges = np.concatenate([[0], cuts[cuts < size], [size]])
    return np.column_stack([edges[:-1], edges[1:]])


def ends_sentence(text: str) -> bool:
    return text.rstrip(_CLOSING_MARKS).endswith(tuple(_STOPS + _WIDE_STOPS))


def is_structured(text: str) -> bool:
    lines = [line for line in text.splitlines() if line.strip()]
    marked = (
        line for line in lines if _STRUCTURED.search(line if len(line) < 400 else line[:200] + line[-9:])
    )
    return 4 * sum(map(len, marked)) > sum(map(len, lines))


def sentences(text: str, abbreviations: tuple[re.Pattern[str], int] = _FIRST_ABBREVIATIONS) -> Iterator[str]:
    """Cut where a sentence or paragraph ends. White space goes with what follows it."""
    start, (abbreviation, reach) = 0, abbreviations
    for match in _BOUNDARY.finditer(text):
        end = match.end()
        if match["next"] and (match["next"].islower() or abbreviation.search(text, max(0, end - reach), end)):
            continue
        if len(text[start:end].strip()) >= _SHORTEST_PIECE and len(text) - end >= _SHORTEST_PIECE:
            yield from _shortened(text[start:end])
            start = end
    yield from _shortened(text[start:])


def _shortened(piece: str) -> Iterable[str]:
    """Cut a long piece at a line end, else at a space, else anywhere. Some scripts have no sentence ends."""
    if len(piece) <= _LONGEST_PIECE:
        return [piece]
    return re.findall(r"(?s).{12,300}?\S(?=[ \t]*\n)|.{60,120}?\S(?=\s)|.{1,80}(?:.{1,12}\Z)?", piece)


def _records(text: str) -> Iterator[str]:
    """Cut each time at the nearest place inside the fewest brackets, so a stray bracket does little harm."""
    places, ranks, depth = [], [], 0
    for mark in _MARKS.finditer(text):
        depth += (mark[0][0] in "{[(") - (mark[0][0] in "}])")
        if mark["line"] and text[mark.start() - 1 : mark.start()].strip("\n\\"):
            places.append(mark.start())
            ranks.append((0, depth))
        elif mark["record"]:  # for JSON that is all on one line
            places.append(mark.end())
            ranks.append((1, depth))
    start = 0
    while len(text) - start > _SHORTEST_PIECE * 2:
        first = bisect_left(places, start + _SHORTEST_PIECE)
        near = range(first, bisect_right(places, min(start + _LONGEST_RECORD, len(text) - _SHORTEST_PIECE)))
        if len(text) - start <= _LONGEST_RECORD and (
            not near or min(ranks[n] for n in near) > (0, depth + 1)
        ):
            break
        if near:
            end = places[min(near, key=ranks.__getitem__)]
            yield text[start:end]
        else:
            end = places[first] if first < len(places) else len(text)
            yield from sentences(text[start:end], _ABBREVIATIONS)
        start = end
    if text[start:]:
        yield text[start:]
