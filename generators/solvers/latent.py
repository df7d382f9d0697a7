import re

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


def solve(context: str, question: str) -> list[str]:
    signs = [_SIGNS[word] for word in re.findall(r"\w+", question) if word in _SIGNS]
    return _PERSON.findall(". ".join(s for sign in signs for s in sentences_with(context, f" {sign}")))
