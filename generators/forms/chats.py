"""Read chats and agents' traces in OpenAI's or Anthropic's format. A fact is an exchange of its own."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...util.errors import InputError
from .. import conversation
from ..conversation import Message
from ..languages.language import Language
from .form import Document, Form, Piece, clipped, most_characters
from .records import is_json, json_values

_ROLES = {"user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant", "model": "assistant"}
_LEFT_OUT = ("system", "developer")
_LONGEST_RUN = 6000  # characters of tool calls, after which a fact may come


def is_chat(document: Document) -> bool:
    head = document.text[:200_000]
    speaks = re.search(rf'"(?:role|from)"\s*:\s*"(?i:{"|".join(_ROLES)})"', head)
    return is_json(document) and bool(speaks and re.search(r'"(?:content|value)"\s*:', head))


class Chat(Form):
    kind = "chat"
    style = conversation.STYLE

    def __init__(self, documents: Sequence[Document], longest: int, language: Language) -> None:
        """Cut turns at `longest` characters, and leave out exchanges of three times that."""
        self._longest, self._understood = longest, language.understood
        self._ids: set[str] = set()
        texts = [
            conversation.transcript(exchange)
            for document in documents
            for messages in _conversations(document)
            for exchange in self._exchanges(self._turns(messages, document.name))
        ]
        limit = most_characters(list(map(len, texts)), 3 * longest)
        self.pieces = [Piece(f"{text}\n\n") for text in texts if len(text) <= limit]
        if not self.pieces:
            raise InputError(
                f"{documents[0].name} has no turns of a user or an assistant: give messages with `role` and "
                "`content`, or --haystack-kind prose"
            )

    def sentence(self, text: str, at: int) -> str:
        return f"User: {conversation.without_labels(text.strip())}\nAssistant: {self._understood}"

    def verbatim(self, text: str, at: int) -> str:
        return self.sentence(text, at)

    def _turns(self, messages: Sequence[Any], name: str) -> list[list[Message]]:
        """Return each turn by itself, but an assistant's calls together with all their results."""
        turns: list[list[Message]] = []
        waiting: dict[str, tuple[list[Message], Message]] = {}
        for number, message in enumerate(messages, 1):
            try:
                role, text, calls, results = _parts(message)
            except (LookupError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{name}: message {number} of a conversation is in neither OpenAI's nor Anthropic's "
                    f"format ({error!r}); mend it, or give --haystack-kind prose"
                ) from error
            for call_id, result in results:
                # A call joins its turn only with its result, since providers refuse one without the other.
                if call_id in waiting:
                    turn, function = waiting.pop(call_id)
                    new_id = self._unused_id(call_id)
                    turn[0].setdefault("tool_calls", []).append({"id": new_id, "function": function})
                    turn.append(
                        {"role": "tool", "tool_call_id": new_id, "content": self._tidy(result) or "{}"}
                    )
            if role and (text.strip() or calls):
                if not (turns and len(turns[-1]) == 1 and turns[-1][0]["role"] == role):
                    turns.append([{"role": role, "content": ""}])
                turns[-1][0]["content"] = self._tidy(f"{turns[-1][0]['content']}\n\n{text}")
                waiting |= {call_id: (turns[-1], self._function(*call)) for call_id, *call in calls}
        return [turn for turn in turns if turn[0]["content"] or len(turn) > 1]

    def _exchanges(self, turns: Iterable[list[Message]]) -> Iterator[list[Message]]:
        """Group turns into exchanges that go from the user to the assistant, so any may follow another."""
        exchange: list[Message] = []
        size = 0
        for turn in turns:
            speaks_again = exchange and exchange[-1]["role"] == "assistant"
            if exchange and (
                turn[0]["role"] == "user" or speaks_again or size > min(self._longest // 3, _LONGEST_RUN)
            ):
                yield self._ended(exchange)
                exchange, size = [], 0
            if not exchange and turn[0]["role"] != "user":
                exchange.append({"role": "user", "content": self._understood})
            exchange += turn
            size += len(conversation.transcript(turn)) if len(turn) > 1 else 0
        if exchange:
            yield self._ended(exchange)

    def _ended(self, exchange: list[Message]) -> list[Message]:
        if exchange[-1]["role"] == "assistant":
            return exchange
        return [*exchange, {"role": "assistant", "content": self._understood}]

    def _tidy(self, text: str) -> str:
        text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\0", "")
        return conversation.without_labels(clipped(text.strip(), self._longest))

    def _function(self, name: str, arguments: Any) -> Message:
        """Write the arguments as a JSON object on one line, which is all that every provider takes."""
        try:
            parsed = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments or {}
        except ValueError:
            parsed = None
        given = parsed if isinstance(parsed, dict) else {"input": arguments}
        short = {k: clipped(v, self._longest) if isinstance(v, str) else v for k, v in given.items()}
        text = json.dumps(short, ensure_ascii=False).encode(errors="replace").decode()
        return {"name": re.sub(r"[^\w-]", "_", name, flags=re.ASCII) or "tool", "arguments": text}

    def _unused_id(self, given: str) -> str:
        """Keep a call's id unless another conversation has it too, or the flat text could not hold it."""
        while given in self._ids or not re.fullmatch(r"\w{1,40}", given, re.ASCII):
            given = f"c{len(self._ids):08}" + ("x" if given == f"c{len(self._ids):08}" else "")
        self._ids.add(given)
        return given


def _conversations(document: Document) -> Iterator[list[Any]]:
    """Yield each list of messages in the file. Messages that stand one to a line are one conversation."""
    loose: list[Any] = []

    def lists(value: Any) -> Iterator[list[Any]]:
        if isinstance(value, list) and any(map(_is_message, value)):
            yield [item for item in value if _is_message(item)]
        elif _is_message(value):
            loose.append(value)
        elif isinstance(value, list | dict):
            for item in value if isinstance(value, list) else value.values():
                yield from lists(item)

    for value in json_values(document):
        yield from lists(value)
    yield loose


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and bool({"role", "from", "call_id"} & value.keys())


def _parts(message: Any) -> tuple[str | None, str, list[tuple[str, str, Any]], list[tuple[str, str]]]:
    """Return who speaks, their text, their calls as id, name and arguments, and results as id and text."""
    if "call_id" in message:  # an item of OpenAI's Responses API
        if "output" in message:
            return None, "", [], [(str(message["call_id"]), _text(message["output"]))]
        item = str(message["call_id"]), message.get("name", ""), message.get("arguments")
        return "assistant", "", [item], []
    role = str(message.get("role") or message["from"]).lower()
    content = message.get("content", message.get("value"))
    if role in ("tool", "function"):
        return None, "", [], [(str(message.get("tool_call_id") or message.get("name")), _text(content))]
    if role in _LEFT_OUT:
        return None, "", [], []
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    calls = [(str(b["id"]), b["name"], b.get("input")) for b in blocks if b.get("type") == "tool_use"]
    listed = message.get("tool_calls") or []
    if old := message.get("function_call"):
        listed = [{"function": old}]
    for call in listed:
        function = call["function"]
        calls.append((str(call.get("id") or function["name"]), function["name"], function.get("arguments")))
    results = [
        (str(b["tool_use_id"]), _text(b.get("content"))) for b in blocks if b.get("type") == "tool_result"
    ]
    return _ROLES[role], _text(content), calls, results


def _text(content: Any) -> str:
    """Return a message's words. Pictures, files and thinking are left out."""
    if isinstance(content, list):
        texts = (block.get("text") if isinstance(block, dict) else block for block in content)
        return "\n\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False) if content else ""
