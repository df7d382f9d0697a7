"""Make a first guess at why a request failed, from its status and words. The runner tests it."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Literal

from ..util.lengths import DURATION, seconds_in


class Kind(Enum):
    TOO_LONG = auto()
    FILTERED = auto()
    REJECTED = auto()
    """The server turned this request down, for a reason that its words do not give away."""
    RATE_LIMITED = auto()
    TRANSIENT = auto()
    """The server erred, reset the connection or sent a malformed body."""
    UNFINISHED = auto()
    """A reply began, and the provider did not end it normally."""
    STRAY = auto()
    """A reply came that is not this model's fresh answer to this prompt."""
    TIMED_OUT = auto()
    UNREACHABLE = auto()
    NO_ACCESS = auto()
    """The model or path is unknown, or the key may not use it."""
    FATAL = auto()
    """No request will work until the user acts."""


REFUSALS = (Kind.TOO_LONG, Kind.FILTERED, Kind.REJECTED)
BAD_KEY_ADVICE = "the API key is missing or was refused: set the provider's variable, or give --api-key-env"


Limit = Literal["time", "size", "turns", "quota", "proxy", "model"]
"""What, besides a window, may keep a long request from the model."""


class Failure(Exception):
    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        wait: float | None = None,
        billed: bool = False,
        limit: Limit | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait
        """The seconds that the server asked us to wait."""
        self.billed = billed
        """Whether the provider may have done the work, and will charge for it."""
        self.limit = limit
        """The limit that its status or words point to."""
        self.quota: int | None = None
        """The account's tokens a minute, if a rate limit names them."""
        self.crowded = False
        """Whether requests that would each fit have filled the server's memory together."""
        self.seconds = 0.0
        """How long the failure took to come."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context[ _]?(length|window|size|limit)",
    r"(prompt|input|messages?|request|string)( is| are)? too (long|large)",
    r"too large for model",
    r"too many (input |total )?(text bytes|tokens)",
    r"input tokens? (count )?.{0,30}exceed",
    r"max(imum)?[ _](model|prompt|input|seq(uence)?|allowed)[ _]len",
    r"tokens \+ `max_new_tokens` must be",
    r"(reduce the|range of input) length",
)
_FILTERED = _any_of(
    r"content[ _]?(filter|policy|management)",
    r"flagged",
    r"safety (system|filter)",
    r"prohibited_content",
    r"data_inspection_failed",
    r"content exists risk",
)
_BAD_KEY = _any_of(
    r"api[ _-]?key.{0,30}(not valid|invalid|must be set|required|expired)",
    r"(invalid|incorrect|missing).{0,20}(api[ _-]?key|credentials)",
    r"unable to locate credentials",
)
_NO_MONEY = _any_of(
    r"insufficient[ _](balance|credits|funds)",
    r"credit balance|(available|out of|more) credits|credits? (are|is) (depleted|exhausted)",
    r"billing[ _]hard[ _]limit|spend(ing)?[ _](cap|limit)|monthly .{0,20}limit",
    r"budget has been exceeded",
    r"usage limits",
    r"PerDay",  # Gemini adds a wait of seconds even to this
)
# OpenAI's words for an empty account are also Gemini's and Alibaba's for a limit by the minute.
_SPENT_UNLESS_BRIEF = _any_of(r"insufficient_quota|exceeded your current quota", r"per[ -]day|daily")
_BRIEF = _any_of(r"per[ _-]?(min|sec)|\b[TR]P[MS]\b|throttl|token-limit|allocated quota|/docs/rate-limits")
_CROWDED = _any_of(r"context size has been exceeded")  # llama.cpp's words
_THROTTLED = _any_of(r"rate[ _]?limit|throttl|please wait|resource_exhausted", _CROWDED.pattern)
_OVER_ACCOUNT_LIMIT = _any_of(r"request too large.{0,200}per min")
# Gemini's form, Anthropic's, and that of OpenAI and Groq.
_QUOTA = _any_of(
    r"Tokens?\w{0,40}PerMinute[^\[\]]{0,300}?quotaValue\W{1,8}(\d+)",
    r"_input_token_count, limit: (\d+)",
    r"([\d,]+) (?:input )?tokens per minute",
    r"tokens per min\w* \(TPM\): Limit (\d+)",
)
_TOO_MANY_TURNS = _any_of(
    r"array_above_max_length|array too long|too many (messages|turns|items)|number of (messages|turns)",
    r"(at most|maximum of|more than|limit of|up to) [\d,]+ (messages|turns|items)",
)
_TOO_MANY_BYTES = _any_of(
    r"(entity|payload|body|content) (is )?too large|string_above_max_length|request_too_large",
    r"(number of|\d+) (bytes|[KM]i?B)\b|(body|payload) size",
)
_ABOUT_TOKENS = _any_of(r"tokens?\b|context")
_TIME_OUTS = (408, 499, 504, 524)
_GAVE_UP = _any_of(r"time[d -]{0,2}out|deadline[ _]exceeded")
_PAGE = re.compile(r"<(?:!doctype )?html", re.IGNORECASE)
_NO_MODEL = _any_of(r"model.{0,80}(not found|not exist)", r"(invalid|unknown|not a valid|no such) model")
_RETRY_IN = _any_of(rf"(?:retryDelay\W{{1,8}}|(?:retry|try again|resets?) (?:in|after) )({DURATION})")


def classify(status: int | None, text: str, headers: Mapping[str, str] | None = None) -> Failure:
    """Name a failure. `status` is `None` for a reset, a bad body or an error inside a 200."""
    page = _PAGE.search(text[:200])
    if page:  # only a proxy answers an API's client with a page
        from bs4 import BeautifulSoup

        words = BeautifulSoup(text[page.start() :], "html.parser").stripped_strings
        text = text[: page.start()] + ", ".join(dict.fromkeys(words))[:200]
    failure = _by_words(status, text, _retry_after(headers or {}, text))
    if failure.kind is Kind.RATE_LIMITED:
        failure.quota, failure.crowded = _quota(headers or {}, text), bool(_CROWDED.search(text))
    elif failure.kind is Kind.TRANSIENT:
        if status in _TIME_OUTS or _GAVE_UP.search(text):
            failure.limit = "time"
    elif failure.kind in (Kind.TOO_LONG, Kind.REJECTED, Kind.NO_ACCESS):
        if _TOO_MANY_TURNS.search(text):
            failure.limit = "turns"
        elif (status == 413 or _TOO_MANY_BYTES.search(text)) and not _ABOUT_TOKENS.search(text):
            failure.limit = "size"
    if page and not failure.limit:
        failure.limit = "proxy"
    return failure


def _by_words(status: int | None, text: str, wait: float | None) -> Failure:
    if status is not None and (status >= 500 or status in (408, 409, 425, 499)):
        # Whatever it says, a server's own error may be gone at the next try. A gateway that gave up may have
        # left the model working.
        kind = Kind.RATE_LIMITED if _THROTTLED.search(text) else Kind.TRANSIENT
        return Failure(kind, text, wait=wait, billed=status in _TIME_OUTS)
    if status in (401, 407) or _BAD_KEY.search(text):
        return fatal(BAD_KEY_ADVICE, text)
    if _OVER_ACCOUNT_LIMIT.search(text):
        return Failure(Kind.RATE_LIMITED, text, limit="quota")
    spent = _SPENT_UNLESS_BRIEF.search(text) and wait is None and not _BRIEF.search(text)
    if status == 402 or _NO_MONEY.search(text) or spent:
        return fatal("the account's quota is spent: add credit or wait", text)
    if status == 429 or _THROTTLED.search(text):
        return Failure(Kind.RATE_LIMITED, text, wait=wait)
    if status is None:
        return Failure(Kind.TRANSIENT, text, wait=wait, billed=True)
    if status == 413 or _TOO_LONG.search(text):
        return Failure(Kind.TOO_LONG, text)
    if _FILTERED.search(text):
        return Failure(Kind.FILTERED, text)
    if status == 403:
        return Failure(Kind.NO_ACCESS, f"the API key may not use this model: check its permissions ({text})")
    if status in (404, 405) or _NO_MODEL.search(text):
        return Failure(
            Kind.NO_ACCESS,
            f"the server does not know this model or path: check --model and --api-base ({text})",
        )
    return Failure(Kind.REJECTED, text)


def fatal(advice: str, text: str) -> Failure:
    return Failure(Kind.FATAL, f"{advice} ({text})")


def _quota(headers: Mapping[str, str], text: str) -> int | None:
    named = _QUOTA.search(text)
    number = (
        named[named.lastindex or 0] if named else headers.get("anthropic-ratelimit-input-tokens-limit", "")
    )
    digits = number.replace(",", "")
    return int(digits) if re.fullmatch("[1-9][0-9]{0,11}", digits) else None


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    lowered = {name.lower(): value for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", lowered.get(name, "").strip()):
            return float(lowered[name]) * unit
    try:
        return max(0.0, parsedate_to_datetime(lowered["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError, OverflowError):
        match = _RETRY_IN.search(text)
        return seconds_in(match[1]) if match else None
