"""Write short pieces in a format and on a topic. Any edit here changes the rows of `mrcr`."""

import re

from ..dice import Dice
from ..names import PEOPLE, PLACES, listed

TOPICS = listed(
    """lighthouses, otters, glaciers, bicycles, orchards, comets, libraries, kites, volcanoes, ferries,
    beehives, clocks, bridges, tulips, foxes, windmills, lanterns, trains, whales, pianos, maps, caves,
    herons, markets"""
)
MORE_TOPICS = listed(
    """waterfalls, owls, castles, violins, deserts, canals, meadows, telescopes, swans, harbours, mushrooms,
    balloons, islands, fountains, badgers, sundials, vineyards, tortoises, rainbows, barges, puppets, oaks,
    dolphins, cathedrals, marshes, fireflies, trams, pebbles, sunflowers, hedgehogs, carousels, geysers,
    lagoons, sparrows, tapestries, wells, canyons, ponies, statues, ferns, icebergs, crickets, gondolas,
    cellars, seashells, moths, towers, willows"""
)

# For each format: what joins its sentences, its openings and its endings.
_FORMATS = {
    "poem": (
        "\n",
        ("O {mood} {topic}, {adjective} as {thing},", "{Time} I dream of {topic}, {mood} and far,"),
        ("and {thing} keeps the rest.", "So sleep, {place}, under {weather}."),
    ),
    "song": (
        "\n",
        ("Sing me the {adjective} {topic} of {place},", "Hey now, {person}, the {topic} are calling,"),
        ("Sing it again, {number} times over!", "Carry me home through {weather}."),
    ),
    "story": (
        " ",
        (
            "{person} had never cared for {topic} until they met {time}.",
            "Once, in {place}, nobody spoke of {topic}.",
        ),
        ("{person} went home feeling {mood}.", "Nothing in {place} was {adjective} after that."),
    ),
    "letter": (
        " ",
        ("Dear {person}, I have {mood} news of the {topic}.", "Dear {person}, you asked about {topic}."),
        ("Write back before {weather} comes. Yours, {person}", "With love from {place}, {person}"),
    ),
    "diary entry": (
        " ",
        ("Day {number}. Woke up {mood}, thinking of {topic}.", "Dear diary, {topic} again, in {weather}."),
        ("Tomorrow I will tell {person}.", "Too {mood} to write any more."),
    ),
    "news report": (
        " ",
        ("{place} is divided over its {topic}, officials say.", "Crowds came to see {topic} at {place}."),
        ("{person} declined to comment.", "An inquiry is due in {number} days."),
    ),
    "toast": (
        " ",
        ("Friends of {place}, a word about {topic}.", "I promised {person} to be brief about {topic}."),
        ("So raise a glass to all that is {adjective}!", "To {person}, and to {number} more years!"),
    ),
    "travel tip": (
        " ",
        ("For {adjective} {topic}, make for {place}.", "Allow {number} days for the {topic} of {place}."),
        ("Pack for {weather}, and ask for {person}.", "Go {time}, and take {thing} along."),
    ),
}
FORMATS = list(_FORMATS)

_MIDDLES = (
    "{Time} the {topic} look as {adjective} as {thing}.",
    "{person} once counted {number} of them, and came away {mood}.",
    "Not even {weather} can hide them from {place}.",
    "Some say they {verb} when nobody is watching.",
    "A {job} from {place} would trade {thing} for one more look.",
    "Why should anything so {adjective} leave us so {mood}?",
    "Children {verb} at the very mention of them.",
    "My grandmother, a {job}, called them {adjective}.",
    "It takes {number} winters to learn their ways.",
    "{Time} you can almost hear {thing} answer back.",
    "Through {weather} we walked, with {thing} to guide us.",
    "Nobody has painted {topic} as well as {person} did.",
    "There is a {adjective} sort of patience in {topic}.",
    "The road to {place} smells of {thing} and {weather}.",
    "Even the {mood} {job} stops work to stare.",
    "Books list {number} kinds, each more {adjective} than the last.",
    "If they could speak, they would ask for {thing}.",
    "We used to {verb} beside them {time}.",
    "{person} keeps a sketch of one, folded inside {thing}.",
    "Half of {place} turns {mood} without them.",
    "Strangers {verb}, while the locals only nod.",
    "What is {thing} worth, set against {topic}?",
    "They outlasted {weather}, a {job} and {number} mayors.",
    "I was {number} years old, and {mood}, when I first saw them.",
    "Every {job} knows a rumour about {topic}.",
    "Come {weather}, they seem to {verb}.",
    "{person} swears that the best are found {time}.",
    "Their {adjective} shapes follow me all the way to {place}.",
)

_SLOTS = {
    "person": PEOPLE,
    "place": PLACES,
    "number": [str(n) for n in range(6, 60)],
    "adjective": listed(
        """silver, quiet, crooked, bright, weathered, stubborn, gentle, enormous, fragile, golden, restless,
        pale, splendid, humble, mysterious, tidy, wild, graceful, dusty, luminous"""
    ),
    "mood": listed(
        """hopeful, wistful, giddy, solemn, proud, weary, curious, bashful, cheerful, homesick, bewildered,
        grateful, drowsy, fearless"""
    ),
    "thing": listed(
        """a copper kettle, an old coat, a jar of honey, a paper boat, fresh bread, a brass key, wet slate,
        a wool blanket, a cracked teacup, a pocket mirror, a cedar box, spilled ink, a ball of string,
        a tin whistle, a bag of salt, a velvet hat"""
    ),
    "weather": listed(
        """thick fog, the first snow, summer rain, a north wind, distant thunder, hard frost, the long heat,
        sudden hail, sea mist, a dust storm"""
    ),
    "time": listed(
        """at dawn, after supper, in late October, at midnight, on feast days, before the harvest, at dusk,
        in early spring, on slow Sundays, around noon"""
    ),
    "job": listed(
        """baker, sailor, teacher, shepherd, locksmith, nurse, fiddler, surveyor, potter, judge, tailor,
        gardener"""
    ),
    "verb": listed("whisper, dance, tremble, hum, linger, laugh, wander, sigh, shimmer, doze, cheer, gossip"),
}
_SLOTS["Time"] = [text[0].upper() + text[1:] for text in _SLOTS["time"]]
_SLOT = re.compile(r"\{(\w+)\}")
_BEFORE_VOWEL = re.compile(r"([Aa])(?= [aeiouAEIO])(?<!\w\w)")  # far quicker than one that starts with \b
_SENTENCE_TOKENS = 12.5


def write(dice: Dice, form: str, topic: str) -> str:
    joint, openings, endings = _FORMATS[form]
    text = joint.join([dice.pick(openings), *dice.sample(_MIDDLES, dice.number(3, 4)), dice.pick(endings)])
    return _filled(dice, text, topic)


def write_at_length(dice: Dice, form: str, topic: str, tokens: float) -> str:
    """Write a piece of about `tokens` tokens, but of at least five sentences."""
    joint, openings, endings = _FORMATS[form]
    count = max(dice.number(3, 4), round(tokens / _SENTENCE_TOKENS * dice.rng.uniform(0.75, 1.25)) - 2)
    middles = [text for _ in range(0, count, len(_MIDDLES)) for text in dice.shuffled(_MIDDLES)]
    text = _filled(dice, joint.join([dice.pick(openings), *middles[:count], dice.pick(endings)]), topic)
    return with_articles(text)


def with_articles(text: str) -> str:
    """Turn "a" into "an" before a vowel."""
    return _BEFORE_VOWEL.sub(r"\1n", text)


def _filled(dice: Dice, text: str, topic: str) -> str:
    return _SLOT.sub(lambda slot: topic if slot[1] == "topic" else dice.pick(_SLOTS[slot[1]]), text)
