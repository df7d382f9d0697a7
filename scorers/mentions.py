"""Tell the values that a statement offers as its answer from those that it only mentions.

The rules work on masked text, in which each value is one private character. So they cannot tell a right value
from a wrong one, and words inside a value, such as "not" or "Answer:", mean nothing to them.
"""

import re
from collections.abc import Iterable

from .values import places

_FIRST_VALUE, _FIRST_GIVEN, _MOST = 0xF0000, 0x100000, 0xFFFD
V = "[\U000f0000-\U000ffffd]"
"""The mask of a value that could be the answer."""
G = "[\U00100000-\U0010fffd]"
"""The mask of a value that the question gave."""
VALUE, GIVEN, EITHER = re.compile(V), re.compile(G), re.compile(f"{V}|{G}")
JOIN = "\N{LATIN LETTER ALVEOLAR CLICK}"
"""The stand-in for the hyphen in a name such as wrong-turnip, so that no rule sees a word in it."""
_HYPHEN = re.compile(r"(?<=[a-z]{2})(?<![Ff]inal)-(?=[a-z]{2})")
_QUOTED = re.compile(rf"""(["'$])({V}|{G})\1(?!:)""")


class Masked:
    def __init__(
        self, text: str, known: Iterable[str], given: Iterable[str], shape: re.Pattern[str] | None
    ) -> None:
        """Mask the `known` and `given` values, which are in lower case, and any others of this `shape`."""
        text = text if text.isascii() else EITHER.sub("\ufffd", text)
        lower, given = text.lower(), set(given)
        spans = [(at, -len(word)) for word in (*known, *given) if word in lower for at in places(lower, word)]
        spans += [(m.start(), -len(m[0])) for m in shape.finditer(text)] if shape else []
        masks: dict[str, str] = {}
        parts: list[str] = []
        end = 0
        for start, size in sorted(spans):  # the longest first, where several start together
            value = text[start : start - size]
            if start >= end and len(masks) < _MOST:
                first = _FIRST_GIVEN if value.lower() in given else _FIRST_VALUE
                parts += text[end:start], masks.setdefault(value, chr(first + len(masks)))
                end = start - size
        self.text = _HYPHEN.sub(JOIN, _QUOTED.sub(r"\2", "".join(parts) + text[end:]))
        self._values = {ord(mask): value for value, mask in masks.items()} | {ord(JOIN): "-"}

    def restore(self, text: str) -> str:
        return text.translate(self._values)


def _rule(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.I | re.M)


_AND = r"(?:,? (?:and|or|nor|&) |, ?| ?/ ?)"
_LIST = rf"{V}(?:{_AND}{V})*"
# In "unlike B, A is..." the comma ends a clause, and not an item.
_OBJECTS = rf"{V}(?:(?:, {V})*,? (?:and|or|nor) {V}|(?:, {V})+(?= ?(?:[.;)]|$)))?"
_FILLER = (
    r"(?: (?:be|been|the|an?|any|it|it's|is|was|that|think|believe|say|find|locate|see|confirm|verify|include"
    r"|including|counting|contain|mention|record|of|to|able|actually|really|confused"
    r"|with|old|earlier|previous"
    r"|correct|right|code|number|value|answer|memo|node|parcel|password|name|word|variable|tag)s?){0,6}"
)
_DENIED = _rule(
    r"(?:(?:\b(?:not|never|no longer|cannot|neither|unable to|rather than|instead of|as opposed to|unlike"
    r"|exclud(?:e|ed|es|ing)|ignor(?:e|ed|ing)|rul(?:e|ed|ing) out|no (?:mention|record|sign|trace|evidence)"
    rf"|nicht|pas|no es|não é)|n't){_FILLER}:? |不是 ?|而非 ?"
    r"|\b(?:cannot|can't|couldn't|not|don't|unable to|unclear|unsure"
    r"|impossible to)(?: \w+){0,3} (?:whether|if)"
    rf"(?: [\w']+){{0,6}} ){_OBJECTS}|~~{_LIST}~~"
)
_IS = r"(?:is|was|(?P<plural>are|were|have been)|has been|had been|got)"
_LEFT_OUT = (
    r"(?:excluded|ruled out|rejected|wrong|incorrect|irrelevant|omitted|left out"
    r"|(?:an? )?(?:decoy|distractor)s?"
    r"|not (?:included|counted|correct|right|it|the (?:answer|one|right|correct)|a match|found|there|present"
    r"|in the|(?:mentioned|listed|stated)(?! (?:again|elsewhere|anywhere else))))\b"
)
_REJECTED = _rule(
    rf"(?P<values>{_LIST})(?P<cue>,? (?:{_IS} (?:\w+ly |both |all )?{_LEFT_OUT}"
    r"|(?:is|was)n't (?:it|the (?:answer|one|right|correct)|correct|right|in the|mentioned|there)\b"
    r"|(?:does|do|did)(?: not|n't) (?:appear|occur|exist|match|qualify|count"
    r"|apply)\b(?! (?:again|elsewhere)))"
    rf"|(?: ?[-:(?] ?| \|(?:[^|\n]{{0,60}}\|){{0,4}} )"
    rf"(?:(?!not found){_LEFT_OUT}|no ?(?=[.,|)]|$)|[✗✘❌])| ?[✗✘❌])?"
)
_SET_ASIDE = (
    r"(?:cancell?ed|revoked|withdrawn|replaced|superseded|retired|refused|expired|outdated|obsolete|void"
    r"|no longer|too (?:light|heavy)|unrelated|(?:for |from |in )?(?:another|a different|other|different))\b"
)
_SUPERSEDED = _rule(
    rf"(?P<values>{_LIST})(?P<cue>(?:,?(?: which)? (?:{_IS}|belongs? to|refers? to) (?:\w+ly |later |then )?"
    rf"| \(| - |: ){_SET_ASIDE})?"
)
_REPLACES = _rule(rf"\b(?:replac|supersed)(?:es|ed|ing){_FILLER} {_OBJECTS}")
_EXCLUSIONS = _rule(
    rf"(?:^|(?<=\. ))[-# ]{{0,6}}(?:(?:\w+ ){{0,5}}(?<!not )(?:{_LEFT_OUT}|exclusions\b|ignored\b)"
    r"(?: \w+| (?:\(|because|as|for|since)[^:\n.]{0,60})?|why not[\w ?]{0,30})"
    r"(?::[^\n]*|$)(?:\n\n?(?: ?- |\|)[^\n]*)*"
)
_OTHER_KEY = rf"(?<!\w)[\"']?\w{{1,30}}{JOIN}\w{{1,30}}[\"']?"
_OTHERS = r"(?:another|a different|(?:the )?other|different|unrelated)\b"
_FOR = (
    r"(?:belongs? to|go(?:es)? with"
    r"|(?:is|are|was|were)(?: the \w+(?: \w+)?)? (?:for|of|\w+ed (?:with|to|for)))"
)
_OWNED_BY_ANOTHER = _rule(
    rf"{_LIST}\)?,?(?: which| that| but (?:it|they|that|those|these))? {_FOR} (?:{_OTHERS}|{_OTHER_KEY})"
    rf"|{V},? \(?for {_OTHER_KEY}|{V} \({_OTHER_KEY}\)"
    rf"|{_OTHER_KEY}(?:'s(?: \w+){{0,3}}| is| has| had| was| ?[:=]| ->| -) \(?{V}|{_OTHER_KEY} \({V}\)"
    rf"|\b{_OTHERS} (?:\w+ )?(?:keys?|numbers|values|codes|entries|ids)\b[^.;\n]*(?:\n\n?- [^\n]*)*"
    rf"|(?P<passed>(?:{V}{_AND})+(?={V}))"  # or a long list would be read again from each of its values
)
_KEY = rf"(?P<key>{G}|{_OTHER_KEY})"
_LINK = r"(?P<link>[^.,;\n\U000f0000-\U0010fffd]{0,30}?)"
_PAIRS = _rule(f"{_KEY}{_LINK}{V}"), _rule(f"{V}{_LINK}{_KEY}")
PAIR = _rule(rf"\W{{0,6}}{_KEY}\W{{1,6}}{V}\W{{0,6}}")
"""A line that is one key and its value."""
# Only the direction that our questions ask for: in "A is lower than B", B may be the answer.
_BEATEN = _rule(
    rf"{V}(?:'s)?(?: \w+){{0,7}}? (?:higher|highest|greater|larger|sooner|soonest|earlier|earliest|first"
    r"|before|beats|exceeds|wins)\b(?P<aside>(?:[^.\n]|\.\d){0,300})"
)
_COMPARED = _rule(
    r"\b(?:than|versus|vs|compared|against|while|whereas|ahead of|before|beat(?:s|ing)|exceeds)\b"
)
_TURNED = _rule(r"\b(?:not|but|however|now|then|was)\b")
_SUM = _rule(rf"{V}(?:(?: ?[a-z€$]{{0,6}} ?[+×] ?[€$]?| plus ){V})+|{V}(?: ?[-/x] ?{V}){{1,50}}(?= ?=)")
HEDGE = _rule(
    r"\b(?:or|also|either|maybe|perhaps|possibl[ey]|probably|alternative(?:ly)?|might|may be|could be|as well"
    r"|guess|unless|otherwise|close second|too(?! \w))\b"
)
_BRACKETS = _rule(rf"(?:{V}|not found)[^\n(.\U000f0000-\U000ffffd]{{0,24}}(?P<aside>\([^()]{{0,2000}}\))")
_REASON = _rule(
    rf"(?:{V}|not found)(?: [a-z]+){{0,8}}?(?P<aside>"
    r"(?:,? (?:because|since|as|whereas|while|given that|except)\b"
    rf"|[;,] (?:but )?(?={V} (?:is|was|has|had)\b)"
    rf"|; (?={_LIST} (?:are|were|have)\b)|; (?=[a-z]))[^\n]*"
    rf"|(?:,? (?:which|whose|than|versus|vs|compared|via|through|from|after|before|across|out of)\b| - |: )"
    rf"(?:(?![,;] (?:and )?{V}| and {V} (?:from|via)).)*)"
)
_NOT_BARE = _rule(r"(?<![^\W\d_])(?!(?:and|or)\b)[^\W\d_]|[+=]|->")
_LISTED_GIVEN = _rule(
    rf"(?:(?:^|(?<=[:\[{{] )|(?<=[\[{{])|(?<=are )|(?<=^- ))(?={G}(?:{_AND}|\n(?:- )?){V})"
    rf"|(?<={V})(?:{_AND}|\n(?:- )?)(?={G}(?:{_AND}|[.\]}}]| itself|$)))(?P<given>{G})"
)
_RUN = _rule(rf"{V}(?:(?:[^\w\U000f0000-\U000ffffd]|\band\b|\([^()]{{0,80}}\)){{0,12}}{V})*")


def is_bare(text: str) -> bool:
    """Say whether the text is values and nothing else."""
    return bool(VALUE.search(text)) and not _NOT_BARE.search(text)


def one_list(text: str) -> bool:
    return len(_RUN.findall(text)) <= 1


def offered(text: str, *, marked: bool) -> str:
    """Return the statement without the values that it denies, rules out, adds up or mentions in an aside.

    Only a `marked` statement is known to begin with its answer, so that what follows that is a reason.
    """
    if _lists_keys(text):
        return text
    text = _DENIED.sub(_without_values, _EXCLUSIONS.sub(_without_values, text))
    text = _REJECTED.sub(_unless_dismissed, text)
    if len(VALUE.findall(text)) > 1 or "not found" in text.lower():
        text = _BRACKETS.sub(_without_aside, text)
        text = _REASON.sub(_without_aside, text) if marked else _BEATEN.sub(_without_beaten, text)
        # Unless the answer leads, a reply could give every key its value, and leave the choice to us.
        rest = _OWNED_BY_ANOTHER.sub(lambda match: match["passed"] or _without_values(match), text)
        if VALUE.findall(rest)[:1] == VALUE.findall(text)[:1]:
            text = rest
        # A question may ask for what was cancelled, so that rules a value out only in favour of another.
        rest = _SUPERSEDED.sub(_unless_dismissed, _REPLACES.sub(_without_values, text))
        text = _SUM.sub("", rest if VALUE.search(rest) else text)
    return text


def _lists_keys(text: str) -> bool:
    """Say whether the question's key and another get their values in the same words, so neither is chosen."""
    for pairs in _PAIRS if JOIN in text and GIVEN.search(text) else ():
        links = {
            (bool(GIVEN.match(pair["key"])), pair["link"].strip("\"' ")) for pair in pairs.finditer(text)
        }
        if any((not asked, link) in links for asked, link in links):
            return True
    return False


def listed_given(text: str) -> set[str]:
    """Return the question's values that stand in the list of answers, and so are offered as one."""
    return {match["given"] for match in _LISTED_GIVEN.finditer(text)}


def _without_values(match: re.Match[str]) -> str:
    return VALUE.sub("", match[0])


def _unless_dismissed(match: re.Match[str]) -> str:
    if not match["cue"]:
        return match[0]
    return ("" if match["plural"] else match["values"][:-1]) + match["cue"]


def _without_aside(match: re.Match[str]) -> str:
    aside = match["aside"]
    if not VALUE.search(aside) or is_bare(aside) or HEDGE.search(aside):
        return match[0]
    return match[0].removesuffix(aside)


def _without_beaten(match: re.Match[str]) -> str:
    aside, claim = match["aside"], match[0].removesuffix(match["aside"])
    if HEDGE.search(match[0]) or _TURNED.search(match[0]) or not _COMPARED.search(claim[-8:] + aside):
        return match[0]
    return claim + VALUE.sub("", aside)
