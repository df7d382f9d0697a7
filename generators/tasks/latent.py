"""A fact that shares no content word with its question: one step of everyday knowledge links them."""

from collections.abc import Callable

from .. import names
from ..dice import Dice
from ..solvers.latent import solve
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
    return _puzzle(draw, [asked, *others], _full_name)


def _build_lookalike(draw: Draw) -> Puzzle:
    """A second fact on an asked topic would be a second answer, so those topics get only near misses.

    That way every topic is mentioned equally often, and the one that is asked does not stand out.
    """
    family = draw.number(0, len(_FAMILIES) - 1)
    _, phrasings, things = _FAMILIES[family]
    topic = draw.pick(list(things))
    phrasing = draw.pick(_MISSES[family] if topic in _askable(draw, things) else phrasings)
    sentence = phrasing.format(name=draw.fresh(_full_name), thing=things[topic])
    return Puzzle(question="", outputs=[], decoys=draw.scatter([sentence]))


def _askable(draw: Draw, things: dict[str, str]) -> list[str]:
    return list(things)[draw.spec.seed % 2 :: 2]


def _full_name(dice: Dice) -> str:
    return f"{names.person(dice)} {names.place(dice)}"


def _puzzle(draw: Draw, topics: list[str], person: Callable[[Dice], str]) -> Puzzle:
    """The first topic is asked."""
    question, phrasings, things = _FAMILIES[draw.turn % len(_FAMILIES)]
    people = [draw.fresh(person) for _ in topics]
    facts = [
        draw.pick(phrasings).format(name=name, thing=things[t])
        for name, t in zip(people, topics, strict=True)
    ]
    return Puzzle(
        question=question.format(topics[0]),
        outputs=people[:1],
        distractors=people[1:],
        evidence=draw.plant(facts[:1]),
        decoys=draw.scatter(facts[1:]),
        meta={"chance": 1 / len(people)},
    )


TASKS = [
    Task(
        name="latent",
        summary="Find a fact that shares no content word with the question",
        build=_build_first,
        solve=solve,
        directions=f"Use the notes and everyday knowledge. {FINAL_LINE} one person's name.",
        knobs={"candidates": Dial(8, "people with a fact of the same kind", low=2, high=12)},
        suites=("hard",),
        unique_answers=True,
    ).revised(
        build=_build,
        build_lookalike=_build_lookalike,
        lookalikes=LOOKALIKES,
        directions=f"Use the notes and everyday knowledge. {FINAL_LINE} one person's full name.",
    )
]
