"""Give an editor types for the keywords of `evaluate` and `probe`. A test holds them to the option table."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ..generators.settings import Settings
from ..options.table import PrefixMode, QuestionPosition, RunOptions
from ..results.criteria import ScoreOptions
from ..util.files import StrPath
from ..util.lengths import Lengths

Tokens = int | str | None
"""It is a count, or text such as `"128k"`."""


class _Keywords(ScoreOptions, total=False):
    tasks: str | Sequence[str] | None
    suite: str | None
    lengths: Lengths | None
    samples: int | None
    require: Tokens
    same_text: bool
    calibrate: bool

    options: RunOptions | None
    api_base: str | None
    api_key_env: str | None
    claimed: Tokens
    label: str | None
    fresh: bool
    max_cost: float | Literal["none"] | None
    max_time: float | str | None
    price: str | tuple[float, float] | None
    batch: bool
    batch_tokens: Tokens
    concurrency: int | None
    rpm: float | None
    tpm: float | str | None
    timeout: float | None
    retries: int
    wait: float | str
    stream: bool
    system: str | None
    prefix: PrefixMode | None
    question_position: QuestionPosition
    completion: bool
    plain_turns: bool
    max_tokens: Tokens
    thinking_tokens: Tokens
    temperature: float | None
    reasoning_effort: str | None
    logprobs: bool
    cold: bool
    params: Mapping[str, Any]

    settings: Settings | None
    tokenizer: StrPath
    seed: int
    split: Literal["test", "train"]
    depths: str | Sequence[float] | None
    reserve: Tokens
    language: StrPath | None
    haystack: StrPath | None
    haystack_version: int | None
    haystack_kind: str | None
    repeat_haystack: bool
    needle: str | None
    question: str | None
    answer: str | None
    template: StrPath | None
    qa_source: StrPath | None
    questions_per_context: int | str
    knobs: Mapping[str, Mapping[str, Any]]
    lookalikes: float | None
    task_versions: Mapping[str, int]


class EvalKeywords(_Keywords, total=False):
    workers: int | None
    like: StrPath | None
    detect: float | None
    max_kl: float | None


class ProbeKeywords(_Keywords, total=False):
    refine: int
    error_rate: float
    precision: float | None
