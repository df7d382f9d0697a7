"""What went wrong with a request. litellm's exception classes vary by provider, so status and text decide."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum, auto


class Kind(Enum):
    TOO_LONG = auto()
    FILTERED = auto()
    RATE_LIMITED = auto()
    TRANSIENT = auto()
    """Worth another try: a server error, a time-out, a reset or a malformed body."""
    UNREACHABLE = auto()
    REJECTED = auto()
    """This request will never work, though others may."""
    FATAL = auto()
    """No request will work until the user acts."""


class Failure(Exception):
    def __init__(self, kind: Kind, message: str, *, wait: float | None = None, billed: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait
        """Seconds that the server asked us to wait."""
        self.billed = billed
        """Whether the provider may have done the work, and will charge for it."""


LONGEST_WAIT = 600.0


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context[ _]?(length|window|size|limit)",
    r"(prompt|input|messages?|request)( is| are)? too (long|large)",
    r"too large for model",
    r"too many (input |total )?(text bytes|tokens)",
    r"input tokens? (count )?.{0,30}exceed",
    r"exceeds? the max(imum)? (number of tokens|allowed length|model length)",
    r"max(imum)?[ _](model|prompt|input|seq(uence)?)[ _]len",
    r"tokens \+ `max_new_tokens` must be",
    r"reduce the length of",
    r"range of input length",
    r"model token limit",
    r"string too long",
)
# llama.cpp, when requests that would each fit share its memory at the same time.
_BUSY = _any_of(r"context size has been exceeded")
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
    r"insufficient[ _](quota|balance|credits|funds)",
    r"credit balance",
    r"billing[ _]hard[ _]limit",
    r"budget has been exceeded",
    r"usage limits",
    r"PerDay",
)
# Gemini words its per-minute limit as OpenAI words an empty account, but adds how long to wait.
_QUOTA = _any_of(r"exceeded your current quota")
_OVER_ACCOUNT_LIMIT = _any_of(r"request too large.{0,200}per min")
_NO_MODEL = _any_of(r"model.{0,80}(not found|not exist)", r"(invalid|unknown|not a valid|no such) model")
_RETRY_IN = re.compile(r"(?:retryDelay\W{1,8}|(?:retry|try again) in )(\d+(?:\.\d+)?)(ms|s)", re.IGNORECASE)


def classify(status: int | None, text: str, headers: Mapping[str, str] | None = None) -> Failure:
    """`status` is None if no HTTP error came: a time-out, a reset, a bad body or an error inside a 200."""
    wait = _retry_after(headers or {}, text)
    if status in (401, 407) or _BAD_KEY.search(text):
        return fatal("the API key is missing or was refused: set the provider's key variable", text)
    if _OVER_ACCOUNT_LIMIT.search(text):
        return fatal("one request is over the account's tokens a minute: raise it, or use --batch", text)
    if status == 402 or _NO_MONEY.search(text) or (_QUOTA.search(text) and wait is None):
        return fatal("the account's quota is spent: add credit or wait", text)
    if wait is not None and wait > LONGEST_WAIT:
        return fatal(f"the server asks for a wait of {wait / 60:,.0f} minutes: come back then", text)
    if status == 429 or _BUSY.search(text):
        return Failure(Kind.RATE_LIMITED, text, wait=wait)
    if status == 413 or _TOO_LONG.search(text):
        return Failure(Kind.TOO_LONG, text)
    if _FILTERED.search(text):
        return Failure(Kind.FILTERED, text)
    if status == 403:
        return fatal("the API key may not use this model: check its permissions", text)
    if status in (404, 405) or (status == 400 and _NO_MODEL.search(text)):
        return fatal("the server does not know this model or path: check --model and --api-base", text)
    if status is not None and 400 <= status < 500 and status not in (408, 409, 425, 499):
        return Failure(Kind.REJECTED, text)
    # A gateway that gave up may have left the model working.
    return Failure(Kind.TRANSIENT, text, wait=wait, billed=status in (None, 408, 499, 504, 524))


def fatal(advice: str, text: str) -> Failure:
    return Failure(Kind.FATAL, f"{advice} ({text})")


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    lowered = {name.lower(): value for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", lowered.get(name, "").strip()):
            return float(lowered[name]) * unit
    try:
        return max(0.0, parsedate_to_datetime(lowered["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError, OverflowError):
        match = _RETRY_IN.search(text)
        return float(match[1]) * (0.001 if match[2].lower() == "ms" else 1) if match else None
