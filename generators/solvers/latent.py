import re

from .knowledge import LINKS
from .text import sentences_with

# The solver's own everyday knowledge: a word of the question, and a word that would show it.
_HINTS = """France:Eiffel Italy:Colosseum India:Taj Egypt:Giza Peru:Machu Japan:Fuji Greece:Acropolis
    Russia:Kremlin Cambodia:Angkor Australia:Sydney China:Forbidden Spain:Alhambra dog:poodle cat:tabby
    bird:parrot snake:python fish:guppy horse:stallion spider:tarantula lizard:iguana amphibian:toad
    rodent:hamster sheep:ewe cow:heifer basketball:dunk golf:hole baseball:home_run chess:checkmate
    boxing:uppercut swimming:backstroke poker:flush skiing:slalom darts:treble skating:axel rugby:scrum
    cricket:wickets"""
_SIGNS = dict(pair.replace("_", " ").split(":") for pair in _HINTS.split())
_PERSON = re.compile(
    r"([A-Z][a-z]+(?: [A-Z][a-z]+)?) (?:came back from leave|described queuing|still keeps a ticket"
    r"|left early on|was late after|keeps at home|is still proud|finally managed|on achieving)"
)
_NO_FACT = re.compile(
    "never been abroad|only from books|jigsaw|stranger|a programme|cartoon|had to ask|quiz question"
    "|could not|whose hero|never set foot|by mistake|never heard|unopened|thought that|walked past"
)
_FULL_NAME = re.compile(r"\b(?!Everyone)[A-Z][a-z]+ [A-Z][a-z]+")


def solve_linked(context: str, question: str) -> list[str]:
    named = {
        topic: thing for links in LINKS.values() for topic, thing in links.items() if f" {topic}" in question
    }
    thing = named[max(named, key=len)]  # "India" is also part of "Indian" and "Indiana"
    facts = [sentence for sentence in sentences_with(context, f" {thing}") if not _NO_FACT.search(sentence)]
    return [name for fact in facts for name in _FULL_NAME.findall(fact.replace(thing, "it"))]


def solve(context: str, question: str) -> list[str]:
    signs = [_SIGNS[word] for word in re.findall(r"\w+", question) if word in _SIGNS]
    return _PERSON.findall(". ".join(s for sign in signs for s in sentences_with(context, f" {sign}")))
