"""From an agent's tool calls, of which some failed or were retried, give the stock of one item."""

import json

from .. import conversation, names
from ..dice import Dice
from ..haystacks.haystack import Haystack
from ..solvers.agent import solve
from ..task import FINAL_LINE, Dial, Draw, Puzzle, Task

_ARRIVALS = (
    "A delivery of {units} units of {sku} has just been checked in at the {place} dock. Please record it.",
    "{person} found {units} more units of {sku} behind the racks. Add them to the stock.",
    "A customer in {place} sent back {units} units of {sku}, all in good order. Book them in.",
)
_DEPARTURES = (
    "{units} units of {sku} left for {place} on this morning's van. Take them off the stock.",
    "{person} has written off {units} damaged units of {sku}. Please update the stock.",
    "We sold {units} units of {sku} over the counter at {place}. Record that, please.",
)
_ERRORS = (
    "The record is locked by another session. Nothing was changed.",
    "Too many requests in the last minute. The call was not carried out.",
    "The database is read-only during a backup. Nothing was written.",
)
_TAGS = ("fragile", "keep dry", "store this way up", "seasonal", "sold by the dozen", "needs two to lift")
_DONE = ("Done.", "That is recorded now.", "All set. The system has it.", "It went through.")
_FAILED = ("That did not go through, and I have left it there.", "I could not do that just now.")


def _receipt(dice: Dice) -> str:
    return f"R{names.variable(dice)}{dice.number(10, 99)}"


class _Item:
    """One item of stock, with the exchanges about it."""

    def __init__(self, draw: Draw) -> None:
        self._draw, self.sku, self.units = draw, draw.fresh(names.code), draw.number(30, 90) * 10
        self.exchanges: list[str] = []
        self.voidable: list[tuple[str, int]] = []
        request = draw.pick(
            ("Please list a new item", f"{names.person(draw)} wants a new item in the system")
        )
        tags = draw.sample(_TAGS, draw.number(0, 5))
        call = self._call(
            "create_item", {"sku": self.sku, "units": self.units, "tags": tags}, {"status": "ok"}
        )
        notes = f" Tag it: {', '.join(tags)}." if tags else ""
        self._say(
            f"{request}: {self.sku}, with {self.units} units to start with.{notes}", [call], draw.pick(_DONE)
        )

    def adjust(self) -> None:
        draw, receipt = self._draw, self._draw.fresh(_receipt)
        change = draw.number(2, 19) * (1 if self.units < 200 else draw.pick((1, -1)))
        slots = {"sku": self.sku, "person": names.person(draw), "place": names.place(draw)}
        request = draw.pick(_ARRIVALS if change > 0 else _DEPARTURES).format(units=abs(change), **slots)
        if self._try(request, "adjust_stock", {"sku": self.sku, "change": change}, {"receipt": receipt}):
            self.units += change
            self.voidable.append((receipt, change))

    def relabel(self) -> None:
        new = self._draw.fresh(names.code)
        request = f"The supplier has changed its codes, so {self.sku} should be listed as {new} from now on."
        if self._try(request, "relabel_item", {"sku": self.sku, "new_sku": new}, {}):
            self.sku = new

    def void(self) -> None:
        receipt, change = self._draw.pick(self.voidable)
        request = (
            f"{names.person(self._draw)} says that the entry with receipt {receipt} was a mistake. Undo it."
        )
        if self._try(request, "void_adjustment", {"receipt": receipt}, {}):
            self.units -= change
            self.voidable.remove((receipt, change))

    def _try(self, request: str, tool: str, arguments: dict[str, object], result: dict[str, str]) -> bool:
        """Whether the change was made in the end."""
        draw, chance, ok = self._draw, self._draw.rng.random(), {"status": "ok", **result}
        error = {"status": "error", "message": draw.pick(_ERRORS)}
        if chance < 0.4:
            results = [ok]
        elif chance < 0.6:
            results = [error, ok]
        elif chance < 0.72:
            silence = {
                "status": "timeout",
                "message": "No reply in time. The call may have been carried out.",
            }
            results = [silence, ok | {"message": "The earlier call had worked, so this one changed nothing."}]
        else:
            results = [error] * draw.number(1, 2)
        worked = results[-1] is not error
        # As real agents do, it sometimes reports a success that its tools did not.
        remark = draw.pick(_DONE if worked or draw.rng.random() < 0.3 else _FAILED)
        self._say(request, [self._call(tool, arguments, outcome) for outcome in results], remark)
        return worked

    def _call(self, tool: str, arguments: dict[str, object], result: dict[str, str]) -> str:
        call = names.letters_and_digits(self._draw, 9)  # Mistral takes no other form of id
        trace = {"server": f"stock-{self._draw.number(1, 12)}", "latency_ms": self._draw.number(9, 1400)}
        return f"Call {call}: {tool} {json.dumps(arguments)}\nResult {call}: {json.dumps(result | trace)}"

    def _say(self, request: str, calls: list[str], remark: str) -> None:
        self.exchanges.append("\n".join([f"User: {request}", *calls, f"Assistant: {remark}"]))


def _build(draw: Draw) -> Puzzle:
    item = _Item(draw)
    first_sku, first_units = item.sku, item.units
    for step in range(draw.grown(draw.knobs["requests"])):
        chance = draw.rng.random()
        if item.voidable and chance < 0.2:
            item.void()
        elif step and chance > 0.82:
            item.relabel()
        else:
            item.adjust()
    while item.units == first_units:  # or the first mention would be the answer
        item.adjust()
    return Puzzle(
        question=f"How many units does the system now hold of the item that was first listed as {first_sku}?",
        outputs=[str(item.units)],
        evidence=draw.spread(item.exchanges),
    )


TASKS = [
    Task(
        name="agent",
        summary="Give an item's present stock from an agent's tool calls, some failed or retried",
        build=_build,
        solve=solve,
        instruction="You keep our stock records with your tools. At the end I will ask about one item.",
        directions=(
            "Call no more tools. Go by the tools' results above, since your own remarks may be wrong. "
            f"{FINAL_LINE} just the number."
        ),
        haystack=lambda _: Haystack(None, conversation.STYLE),
        scorer="number",
        reply_tokens=512,
        more_reply_tokens={"requests": 40},
        knobs={"requests": Dial(4, "requests about each item up to 4K; longer rows have more", high=100)},
        suites=("frontier",),
        conversation=True,
        lookalikes=100,
    )
]
