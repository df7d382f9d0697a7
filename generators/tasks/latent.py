"""Find a fact that shares no content word with its question. One step of everyday knowledge links them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import names
from ..dice import Dice
from ..haystacks.writing import with_articles
from ..solvers.hard import solve_latent, solve_latent_v1
from ..solvers.knowledge import LINKS
from ..task import FINAL_LINE, LOOKALIKES, Dial, Draw, Puzzle, Task

_FAMILIES = (
    (
        "Who has been to {}?",
        (
            "{name} came back from leave with a selfie taken at {thing}.",
            "Over coffee, {name} described queuing for hours at {thing} last summer.",
            "{name} still keeps a ticket from a day spent at {thing}.",
        ),
        {
            "France": "the Eiffel Tower",
            "Italy": "the Colosseum",
            "India": "the Taj Mahal",
            "Egypt": "the pyramids of Giza",
            "Peru": "Machu Picchu",
            "Japan": "Mount Fuji",
            "Greece": "the Acropolis",
            "Russia": "the Kremlin",
            "Cambodia": "Angkor Wat",
            "Australia": "the Sydney Opera House",
            "China": "the Forbidden City",
            "Spain": "the Alhambra",
        },
    ),
    (
        "Who owns {}?",
        (
            "{name} left early on Tuesday to feed the family's {thing}.",
            "{name} was late after taking the family's {thing} to the vet.",
            "A neighbour will mind the {thing} that {name} keeps at home.",
        ),
        {
            "a dog": "poodle",
            "a cat": "tabby",
            "a bird": "parrot",
            "a snake": "python",
            "a fish": "guppy",
            "a horse": "stallion",
            "a spider": "tarantula",
            "a lizard": "iguana",
            "an amphibian": "toad",
            "a rodent": "hamster",
            "a sheep": "ewe",
            "a cow": "heifer",
        },
    ),
    (
        "Whose hobby is {}?",
        (
            "{name} is still proud of pulling off {thing} on Saturday.",
            "After years of practice, {name} finally managed {thing} over the weekend.",
            "We all congratulated {name} on achieving {thing} at the club.",
        ),
        {
            "basketball": "a slam dunk",
            "golf": "a hole in one",
            "baseball": "a home run",
            "chess": "a quick checkmate",
            "boxing": "a knockout uppercut",
            "swimming": "a record in the backstroke",
            "poker": "a royal flush",
            "skiing": "a clean giant slalom",
            "darts": "three treble twenties",
            "figure skating": "a double axel",
            "rugby": "a try straight from a scrum",
            "cricket": "five wickets",
        },
    ),
)


# For each family: sentences that name the thing, and plainly do not answer the question.
_MISSES = (
    (
        "{name}, who has never been abroad, hung up a poster of {thing}.",
        "Over lunch, {name} admitted to knowing {thing} only from books.",
        "{name} finished a jigsaw of {thing} without ever leaving home.",
    ),
    (
        "{name}, who has no animals, was startled by a stranger's {thing}.",
        "{name} watched a programme about a celebrity's {thing}.",
        "A friend sent {name} a cartoon of somebody's {thing}.",
    ),
    (
        "{name}, who plays nothing at all, had to ask what was meant by {thing}.",
        "{name} skipped a dull article about a stranger who managed {thing}.",
        "A quiz question about {thing} left {name} completely baffled.",
    ),
)


def _build_first(draw: Draw) -> Puzzle:
    things = _FAMILIES[draw.turn % len(_FAMILIES)][2]
    return _puzzle(draw, draw.sample(list(things), draw.knobs["candidates"]), names.person)


def _build(draw: Draw) -> Puzzle:
    things = _FAMILIES[draw.turn % len(_FAMILIES)][2]
    asked = draw.pick(_askable(draw, things))
    others = draw.sample([topic for topic in things if topic != asked], draw.knobs["candidates"] - 1)
    return _puzzle(draw, [asked, *others], _full_name(draw))


def _build_lookalike(draw: Draw) -> Puzzle:
    family = draw.number(0, len(_FAMILIES) - 1)
    return _lookalike(draw, _FAMILIES[family][1], _MISSES[family], _FAMILIES[family][2])


def _lookalike(draw: Draw, facts: Sequence[str], misses: Sequence[str], things: dict[str, str]) -> Puzzle:
    """Draw an unasked fact, or only a near miss if its topic may be asked.

    A second fact on an asked topic would be a second answer. With near misses every topic is mentioned
    equally often, and the one that is asked does not stand out.
    """
    topic = draw.pick(list(things))
    phrasing = draw.pick(misses if topic in _askable(draw, things) else facts)
    sentence = phrasing.format(name=draw.fresh(_full_name(draw)), thing=things[topic])
    return Puzzle(question="", outputs=[], decoys=draw.scatter([sentence]))


def _askable(draw: Draw, things: dict[str, str]) -> list[str]:
    return list(things)[draw.spec.seed % 2 :: 2]


def _full_name(draw: Draw) -> Callable[[Dice], str]:
    places = draw.names.places
    return lambda dice: f"{names.person(dice)} {places[dice.number(0, len(names.PLACES) - 1)]}"


def _puzzle(draw: Draw, topics: list[str], person: Callable[[Dice], str]) -> Puzzle:
    """Make a puzzle that asks about the first of the topics."""
    question, phrasings, things = _FAMILIES[draw.turn % len(_FAMILIES)]
    return _among(draw, question.format(topics[0]), phrasings, [things[topic] for topic in topics], person)


def _among(
    draw: Draw, question: str, phrasings: Sequence[str], things: list[str], person: Callable[[Dice], str]
) -> Puzzle:
    people = [draw.fresh(person) for _ in things]
    facts = [draw.pick(phrasings).format(name=name, thing=t) for name, t in zip(people, things, strict=True)]
    return Puzzle(
        question=question,
        outputs=people[:1],
        distractors=people[1:],
        evidence=draw.plant(facts[:1]),
        decoys=draw.scatter(facts[1:]),
        meta={"chance": 1 / len(people)},
    )


@dataclass(frozen=True, slots=True)
class _Wording:
    questions: Sequence[str]
    facts: Sequence[str]
    misses: Sequence[str]


# By the families of `LINKS`.
_WORDINGS = {
    "countries": _Wording(
        ("Who has been to {}?", "Which person has travelled to {}?", "Who has visited {}?"),
        _FAMILIES[0][1],
        _MISSES[0],
    ),
    "animals": _Wording(
        ("Who owns {}?", "Which person has {} as a pet?", "Who is the owner of {}?"),
        _FAMILIES[1][1],
        _MISSES[1],
    ),
    "pastimes": _Wording(
        ("Whose hobby is {}?", "Which person goes in for {}?", "Who has {} as a pastime?"),
        _FAMILIES[2][1],
        _MISSES[2],
    ),
    "jobs": _Wording(
        ("Who used to be {}?", "Which person was once {}?", "Who had a career as {}?"),
        (
            "{name} earned a living for ten years by {thing}.",
            "Before joining us, {name} was paid for {thing}.",
            "{name} still draws a pension from a decade spent {thing}.",
        ),
        (
            "{name} could not imagine ever {thing}.",
            "{name} read a novel whose hero spends all day {thing}.",
            "A stranger on the bus bored {name} with tales of {thing}.",
        ),
    ),
    "states": _Wording(
        ("Who grew up in {}?", "Which person comes from {}?", "Whose home state is {}?"),
        (
            "{name} was born and raised in {thing}.",
            "{name} spent every year of childhood in {thing}.",
            "Until the age of eighteen, {name} had never left {thing}.",
        ),
        (
            "{name} has never set foot in {thing}, nor anywhere near it.",
            "{name} could not find {thing} on a map.",
            "A parcel meant for {name} was sent to {thing} by mistake.",
        ),
    ),
    "authors": _Wording(
        ("Who has read a book by {}?", "Which person is a reader of {}?", "Who enjoys the writing of {}?"),
        (
            "{name} stayed up all night to finish {thing}, and loved it.",
            "{name} is happily going through {thing} for the third time.",
            "{name} knows whole pages of {thing} by heart.",
        ),
        (
            "{name} had never heard of {thing}.",
            "{name} props a door open with an unopened copy of {thing}.",
            "{name} thought that {thing} was the name of a band.",
        ),
    ),
    "cuisines": _Wording(
        ("Who can cook {} food?", "Which person knows some {} cooking?", "Who has prepared a {} dish?"),
        (
            "{name} made {thing} from scratch for the whole team.",
            "Everyone asked {name} for the recipe after tasting the homemade {thing}.",
            "{name} brought in a tray of {thing}, made at home that morning.",
        ),
        (
            "{name} had to ask a waiter what was meant by {thing}.",
            "{name}, who never goes near a stove, walked past a stall that sold {thing}.",
            "{name} scrolled past a stranger's photo of {thing}.",
        ),
    ),
}


def _build_linked(draw: Draw) -> Puzzle:
    """Draw a puzzle whose other candidates' topics are never asked, so that many can share a context."""
    family = list(LINKS)[draw.turn % len(LINKS)]
    wording, things = _WORDINGS[family], LINKS[family]
    askable = _askable(draw, things)
    asked = draw.fresh(lambda dice: f"{family}: {dice.pick(askable)}").partition(": ")[2]
    others = draw.sample([topic for topic in things if topic not in askable], draw.knobs["candidates"] - 1)
    question = with_articles(draw.pick(wording.questions).format(asked))
    return _among(
        draw, question, wording.facts, [things[topic] for topic in (asked, *others)], _full_name(draw)
    )


def _build_linked_lookalike(draw: Draw) -> Puzzle:
    family = draw.pick(list(LINKS))
    return _lookalike(draw, _WORDINGS[family].facts, _WORDINGS[family].misses, LINKS[family])


TASKS = [
    Task(
        name="latent",
        summary="Find a fact that shares no content word with the question",
        build=_build_first,
        solve=solve_latent_v1,
        directions=f"Use the notes and everyday knowledge. {FINAL_LINE} one person's name.",
        knobs={"candidates": Dial(8, "people with a fact of the same kind", low=2, high=12)},
        suites=("hard",),
        unique_answers=True,
    )
    .revised(
        build=_build,
        build_lookalike=_build_lookalike,
        lookalikes=LOOKALIKES,
        directions=f"Use the notes and everyday knowledge. {FINAL_LINE} one person's full name.",
    )
    .densified(build=_build_linked, build_lookalike=_build_linked_lookalike, solve=solve_latent)
]
