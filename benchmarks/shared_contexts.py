"""Whether asking many questions about one context changes a real model's score, and what it saves.

python benchmarks/shared_contexts.py --api-base http://127.0.0.1:8080/v1 [--length 1k] [--task NAME]

The server must have the model whose tokenizer is named. Only one that reports cached tokens, as llama.cpp
does, shows the prefill.
"""

import argparse
import tempfile
from pathlib import Path

import ruler_tasks
from ruler_tasks.scorers.intervals import correlation
from ruler_tasks.util.text import aligned, points


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api-base", required=True)
    parser.add_argument("--model", default="openai/model")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--task", default="niah_multikey_2")
    parser.add_argument("--length", default="1k")
    parser.add_argument("--single", type=int, default=64, help="rows, each with a context of its own")
    parser.add_argument("--shared", type=int, default=256, help="rows, with up to 16 to a context")
    args = parser.parse_args()
    rows = [["rows", "replies", "contexts", "score", "95% interval", "correlation", "prefill", "seconds"]]
    for name, samples, questions in (("shared", args.shared, "auto"), ("single", args.single, 1)):
        with tempfile.TemporaryDirectory() as folder:
            data = ruler_tasks.generate(
                Path(folder, "data"),
                tasks=args.task,
                lengths=args.length,
                samples=samples,
                tokenizer=args.tokenizer,
                questions_per_context=questions,
            )
            sending = {"api_base": args.api_base, "completion": True, "max_tokens": 12, "concurrency": 1}
            score = ruler_tasks.score(ruler_tasks.run(data, args.model, Path(folder, "run"), **sending))
        replies, [mean] = score.run.predictions, score.lengths
        prefilled = sum(reply.prompt_tokens - (reply.cached_tokens or 0) for reply in replies) / len(replies)
        seconds = sum(reply.latency for reply in replies) / len(replies)
        alike = correlation(cell.sample.clusters for cell in score.replies.values())
        counts = [str(len(replies)), str(len({reply.context_id for reply in replies}))]
        scores = [points(mean.score), f"{points(mean.low)} to {points(mean.high)}"]
        rows.append(
            [
                name,
                *counts,
                *scores,
                f"{alike:.3f}" if name == "shared" else "-",
                f"{prefilled:.0f}",
                f"{seconds:.2f}",
            ]
        )
    print(aligned(rows))


if __name__ == "__main__":
    main()
