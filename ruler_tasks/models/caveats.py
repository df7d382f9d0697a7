"""Find where a request reached the model otherwise than the user asked. The run records each case."""

from collections.abc import Iterator

from .model import ModelInfo, Reply, Request
from .request_bodies import RequestWriter
from .wire import Wire

_TEMPLATED = "The server put a chat template around the plain text of --completion."


def continuation_caveat(verb: str) -> str:
    return (
        f"The server {verb} the pre-filled reply, so the model may begin its answer afresh. "
        "--prefix user or --completion works without that."
    )


def caveats_of(
    writer: RequestWriter, info: ModelInfo, request: Request, wire: Wire, reply: Reply
) -> Iterator[str]:
    options, quirks, refused = writer.options, writer.quirks, writer.refused
    if options.completion:
        if wire.request and "prompt" not in wire.sent:
            yield f"{_TEMPLATED} {writer.provider}/ takes only chats."
        elif info.server == "ollama" and not wire.sent.get("raw"):
            yield f"{_TEMPLATED} --model ollama/NAME sends it as it is."
    elif request.prompt.prefill and (verb := _treats_prefill(writer, info, request, wire, reply)):
        yield continuation_caveat(verb)
    if lost := sorted(refused & quirks.body.keys() - {"prompt_cache_options", "cache"}):
        yield f"The server refused `{lost[0]}`, with which we ask it not to cut prompts."
    if "prompt_cache_options" in refused:
        yield "The server refused `prompt_cache_options`, so it may charge for unread cache writes."
    if "tool_choice" in refused:
        yield "The server refused `tool_choice`, so the model may call a tool in place of an answer."
    if options.cold and reply.usage and (reply.usage.cached or 0) > reply.usage.prompt / 10:
        yield "The server read prompts from its cache in spite of --cold. Restart it, or turn its cache off."
    elif options.cold and not quirks.cold_body.keys() - refused and not writer.caches_only_marks:
        yield "This server has no switch for its cache, so --cold cannot keep it from answering."


def _treats_prefill(
    writer: RequestWriter, info: ModelInfo, request: Request, wire: Wire, reply: Reply
) -> str | None:
    if writer.refused & writer.quirks.prefill_body.keys():
        return "refused to continue"
    is_openai = writer.provider in ("openai", "azure") and writer.entry and not writer.quirks.prefill_body
    if writer.provider == "ollama" or is_openai:
        return "does not continue"
    # Ollama's templates continue a turn only if they treat the last one apart.
    if info.template and not any(sign in info.template for sign in ("last", ".Response", "{{ .Prompt }}")):
        return "has a chat template that does not continue"
    # llama.cpp, which alone sends `timings`, puts the pre-filled words back before its reply.
    if reply.text.lstrip().startswith(request.prompt.prefill) and '"timings"' not in wire.text:
        return None if len(request.prompt.prefill) < 20 else "repeated, and so seems not to continue,"
    return None
