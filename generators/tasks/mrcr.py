"""In a chat, repeat the i-th of several replies to one request. The shape is that of OpenAI's MRCR."""

from .. import conversation, names
from ..haystacks.haystack import Haystack
from ..haystacks.writing import FORMATS, TOPICS, write
from ..solvers.mrcr import solve
from ..task import Dial, Draw, Puzzle, Task

_ORDINALS = ("1st", "2nd", "3rd", "4th", "5th", "6th", "7th", "8th")


def _exchange(form: str, topic: str, reply: str) -> str:
    return f"User: Write a {form} about {topic}.\nAssistant: {reply}"


def _build(draw: Draw) -> Puzzle:
    needles = int(draw.knobs["needles"])
    (form, other_form), (topic, other_topic) = draw.sample(FORMATS, 2), draw.sample(TOPICS, 2)
    draw.taken.add(f"{form} about {topic}")
    replies = [draw.fresh(lambda dice: write(dice, form, topic)) for _ in range(needles)]
    nth, prefix = draw.number(0, needles - 1), names.letters_and_digits(draw, 10)
    planted = draw.spread([_exchange(form, topic, reply) for reply in replies], nth)
    # Chance gives long rows many requests that share the format or the topic. Short ones get some too.
    near = [(form, other_topic), (other_form, topic)]
    return Puzzle(
        question=(
            f"Look back for the {_ORDINALS[nth]} {form} about {topic} that you wrote in this chat, counting "
            f"from the start. Reply with the code {prefix} and, straight after it, that text word for word. "
            "Write nothing else."
        ),
        outputs=[prefix + replies[nth]],
        distractors=replies[:nth] + replies[nth + 1 :],
        evidence=[planted[nth], *planted[:nth]],
        decoys=[*planted[nth + 1 :], *draw.scatter([_exchange(*ask, write(draw, *ask)) for ask in near])],
        meta={"prefix": prefix, "chance": 1 / needles},
        least_fill=draw.spec.tokenizer.count_short(planted[0].text) * 3,
    )


def _build_other(draw: Draw) -> Puzzle:
    form, topic = draw.pick(FORMATS), draw.pick(TOPICS)
    draw.taken.add(f"{form} about {topic}")
    return Puzzle(
        question="", outputs=[], decoys=draw.scatter([_exchange(form, topic, write(draw, form, topic))])
    )


TASKS = [
    Task(
        name="mrcr",
        summary="In a long chat, repeat the i-th of several replies to the same request",
        build=_build,
        solve=solve,
        instruction="I will ask you for many short pieces of writing, and at the end for one of them again.",
        directions="",
        haystack=lambda _: Haystack(None, conversation.STYLE),
        scorer="mrcr",
        knobs={"needles": Dial(8, "times the same request is made", choices=(2, 4, 8))},
        suites=("frontier",),
        conversation=True,
        shaped_like="OpenAI's MRCR",
        lookalikes=100,
        build_lookalike=_build_other,
    )
]
