"""Many questions to a context: chosen from the cache's price and hits, on a loopback server with a cache."""

import json
import re
from collections import Counter
from random import Random
from statistics import fmean

import pytest
from fake_provider import Answer, FakeProvider, count_tokens
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import ANSWER, DISTRACTOR, prediction, write_run

from ruler_tasks import estimate_evaluation, estimate_probe, evaluate, probe, score
from ruler_tasks.formats.runs import PlannedCell, read_attempts
from ruler_tasks.models.prices import parse_price
from ruler_tasks.probing.forecast import MadeUpProbe
from ruler_tasks.probing.questions import CacheHits, next_indices, round_costs
from ruler_tasks.probing.state import Goal
from ruler_tasks.scorers.intervals import PRIOR, clusters_of, correlation
from ruler_tasks.scorers.sequential import Design

K = 1024
CACHED = "1,1,cached=0.1,cache_write=1.25"
ROWS = {"tasks": "niah_multikey_2", "claimed": "16k", "lengths": "4k,8k,16k", "calibrate": False}


class Caching:
    """It finds the asked value, and reads a context from its cache from its `hits_from`th question on."""

    def __init__(self, hits_from=2, least=0, misses=0.0):
        self.hits_from, self.least, self.misses, self.seen = hits_from, least, misses, Counter()

    def __call__(self, call):
        context, _, question = call.prompt.rstrip().rpartition("\n")
        start = "\n".join(context.splitlines()[:60])
        self.seen[start] += 1
        tokens = count_tokens(call.prompt) + 7
        hit = self.seen[start] >= self.hits_from and tokens >= self.least
        key = re.findall(r"\b\w+-\w+\b", question)
        found = key and re.search(rf" {key[-1]} is (\d+)", context)
        right = found and Random(question).random() >= self.misses
        return Answer(
            found[1] if right else "1", prompt_tokens=tokens, cached_tokens=tokens - 60 if hit else 0
        )


@pytest.fixture
def serve(monkeypatch, no_other_hosts):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    servers = []

    def start(price=CACHED, **kind):
        servers.append(FakeProvider(Caching(**kind)).__enter__())
        return {"api_base": servers[-1].url, "price": price}

    start.servers = servers
    yield start
    for server in servers:
        server.__exit__(None, None, None)


def questions(result, length):
    return Counter(p.context_id for p in result.run.predictions if p.length == length)


def spent(folder):
    return sum(p.cost or 0 for part in (folder, folder / "calibration") for p in read_attempts(part))


@pytest.mark.parametrize(
    ("price", "hits", "best"),
    [
        (CACHED, CacheHits(), 16),
        (CACHED, CacheHits(0, 0), 1),
        ("1,1", CacheHits(), 1),
        ("1,1,cached=0.5", CacheHits(), 4),
        ("1,1,cached=0.03", CacheHits(0, 1), 32),
    ],
)
def test_the_number_of_questions_follows_the_price_and_the_hits(price, hits, best):
    costs = round_costs(parse_price(price, batch=False), 128 * K, 30, [32] * 3, hits)
    assert costs.best(PRIOR) == best and costs.best(0.9) <= 4


@pytest.mark.parametrize("kind", [{}, {"hits_from": 3}, {"least": 4096}])
def test_a_probe_shares_unasked_and_pays_less_for_each_answer(serve, tmp_path, kind):
    server = serve(**kind)
    result = probe("openai/fake", tmp_path, require="16k", **server, **ROWS)
    top = [p for p in result.run.predictions if p.length == 16 * K]
    assert result.grade("16k") == "passes" and max(questions(result, 16 * K).values()) >= 16
    assert fmean(p.cost for p in top) < 0.3 * result.price_at(16 * K) == pytest.approx(0.3 * 0.0162, rel=0.02)
    assert sum(p.cost for p in top) > spent(tmp_path) / 2 and "sharing" not in str(result.cautions).lower()
    calls = len(serve.servers[0].calls)
    assert probe("openai/fake", tmp_path, require="16k", **server, **ROWS).to_json() == result.to_json()
    assert len(serve.servers[0].calls) == calls


def test_a_cache_that_never_hits_gets_only_a_trial_and_the_cap_holds(serve, tmp_path):
    result = probe("openai/fake", tmp_path, require="16k", max_cost=0.9, **serve(hits_from=10**9), **ROWS)
    sizes = Counter(p.context_id for p in result.run.predictions)
    assert sorted(size for size in sizes.values() if size > 1) == [4, 4]
    assert result.grade("16k") == "passes" and spent(tmp_path) <= 0.9


def test_the_cap_holds_when_the_cache_stops_hitting_after_its_trial(serve, tmp_path):
    server = serve()
    answer = serve.servers[0].answer

    def forgets(call):
        answer.hits_from = 2 if call.number <= 4 else 10**9
        return answer(call)

    serve.servers[0].answer = forgets
    probe("openai/fake", tmp_path, max_cost=0.2, **server, **ROWS | {"lengths": "16k"})
    assert 0.15 < spent(tmp_path) <= 0.2


@pytest.mark.parametrize(
    ("kind", "most"), [({}, 16), ({"hits_from": 10**9}, 1), ({"price": "1,1"}, 1), ({"price": None}, 16)]
)
def test_eval_shares_only_where_it_pays_and_resumes(serve, tmp_path, kind, most):
    options = {**serve(**kind), **ROWS, "lengths": "8k", "questions_per_context": "auto", "samples": 32}
    result = evaluate("openai/fake", tmp_path, **options).score
    assert set(questions(result, 8 * K).values()) == {most} and result.replies_scored == 32
    calls = len(serve.servers[0].calls)
    assert evaluate("openai/fake", tmp_path, **options).score.to_json() == result.to_json()
    assert len(serve.servers[0].calls) == calls == 32 + 4 * (kind.get("price") != "1,1")


def test_the_cheapest_goes_first_and_a_dearer_one_gets_nothing_once_it_passes(serve, tmp_path):
    kinds = {"dear": (3, 0), "weak": (0.5, 0.6), "good": (1, 0)}
    models = [
        {
            "model": "openai/fake",
            "label": name,
            **serve(f"{price},{price},cached={price / 10}", misses=misses),
        }
        for name, (price, misses) in kinds.items()
    ]
    result = probe(models, tmp_path, require="16k", max_cost=3, **ROWS)
    dear, weak, good = (server.row_calls for server in serve.servers)
    assert result.leaderboard.decision.choice.name == "good" and result.scores["weak"].grade("16k") == "fails"
    assert dear == [] and weak[-1].time < good[0].time and "a cheaper model passes" in str(result)


def test_a_dry_run_ends_with_one_total_and_one_piece_of_advice(cli):
    model, rows = (
        {"model": "openai/fake", "price": "3,15,cached=0.3,cache_write=3.75"},
        {"claimed": "64k", "calibrate": False},
    )
    one = estimate_probe(**model, suite="quick", require="64k", max_cost=0.1, **rows)
    assert "about 16 questions" in " ".join(one.notes) and one.scenarios[0].grade == "undecided"
    enough = float(re.search(r"--max-cost (\S+) would probably decide 64K", one.advice)[1])
    assert (
        estimate_probe(**model, suite="quick", require="64k", max_cost=enough, **rows).scenarios[1].grade
        != "undecided"
    )
    bill = estimate_evaluation(**model, suite="quick", **rows)
    assert bill.total.input_cost < bill.total.cost / 4
    pair = [model | {"label": name} for name in "ab"]
    several = [
        estimate(pair, tasks="vt", lengths="4k", **rows) for estimate in (estimate_probe, estimate_evaluation)
    ]
    for shown in map(str, (one, bill, *several)):
        assert [line.partition(":")[0] for line in shown.splitlines()[-2:]] == ["Total", "Advice"]
        assert shown.count("Total:") == shown.count("Advice:") == 1
    words = [
        "eval",
        "--model",
        "baseline/solver",
        "--suite",
        "quick",
        "--lengths",
        "4k",
        "--dry-run",
        "--json",
    ]
    assert json.loads(cli(*words).out)["total"]["requests"] == 60


def test_sharing_that_changes_a_task_is_said(tmp_path):
    options = {"lengths": "2k", "samples": 4, "questions_per_context": 4}
    result = evaluate("baseline/solver", tmp_path, tasks="niah_single_1,niah_multikey_2", **options)
    assert "Sharing contexts adds puzzles to niah_single_1, so" in str(result)
    crowded = evaluate(
        "baseline/solver", tmp_path / "b", tasks="niah_single_2", lookalikes=5, **options
    ).score
    assert "Sharing contexts" in crowded.to_text(details=True) and not crowded.cautions


@pytest.mark.parametrize("truth", [0, 0.1, 0.3, 0.9])
def test_the_correlation_is_estimated_from_the_replies(truth):
    random, cells = Random(1), []
    for _ in range(30):
        chances = [
            random.betavariate(0.8 * (1 / truth - 1), 0.2 * (1 / truth - 1)) if truth else 0.8
            for _ in range(8)
        ]
        scores = [float(random.random() < chance) for chance in chances for _ in range(16)]
        cells.append(clusters_of(scores, [f"c{n // 16}" for n in range(128)]))
    assert correlation(cells) == pytest.approx(truth, abs=0.05)
    assert correlation([clusters_of([1.0] * 16, ["c"] * 16)]) == pytest.approx(PRIOR)


def test_independent_questions_on_few_contexts_narrow_the_range_nearly_as_single_rows_do(tmp_path):
    def width(name, per_context, count):
        random = Random(0)
        rows = [
            prediction(
                "kv",
                n,
                i,
                ANSWER if random.random() < chance else DISTRACTOR,
                context_id=f"{n}-{i // per_context}",
                depths=[],
            )
            for n, chance in {4 * K: 0.98, 8 * K: 0.96, 16 * K: 0.9, 32 * K: 0.8, 64 * K: 0.6}.items()
            for i in range(count)
        ]
        found = score(write_run(tmp_path / name, rows)).verdict.effective
        return found.high / (found.low or 2 * K)

    assert width("shared", 16, 256) < 1.3 * width("single", 1, 256) < width("contexts", 1, 16)


@given(
    st.lists(
        st.tuples(st.integers(1, 40), st.sampled_from([1, 4, 16]), st.booleans()), min_size=1, max_size=5
    )
)
def test_planned_rows_are_the_first_of_successive_contexts_and_survive_the_header(steps):
    indices = []
    for more, asked, top_up in steps:
        before, indices = indices, next_indices(indices, len(indices) + more, asked, 8, top_up)
        assert indices[: len(before)] == before and len(indices) == len(before) + more
    sizes = Counter(index // 8 for index in indices)
    assert indices == [8 * context + n for context in range(len(sizes)) for n in range(sizes[context])]
    assert PlannedCell.of("kv", K, indices).indices == indices


@pytest.mark.parametrize("budget", [6, 10, 20])
def test_a_probe_moves_on_from_a_length_that_is_already_safe(budget):
    price, lengths = parse_price("0.1,0.5,cached=0.01", batch=False), tuple(4 * K << n for n in range(9))
    random = Random(budget)

    def draw(length, questions):
        return [[float(random.random() < 0.96) for _ in range(3)] for _ in range(questions)]

    def costs(length):
        return round_costs(price, length, 8 * K, [32] * 3, CacheHits())

    found = MadeUpProbe(Design(lengths=lengths), draw, costs, 3, Goal(budget=budget)).run().planner
    assert found.verdict.effective.length > 512 * K
