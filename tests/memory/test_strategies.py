"""The built-in strategies, on text that shares nothing with the generators' templates."""

import itertools
from random import Random

import bm25s
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks import InputError
from ruler_tasks.generators.tokenizer import load_tokenizer
from ruler_tasks.memory import local_models
from ruler_tasks.memory.reading import within_budget
from ruler_tasks.memory.systems import STAGES, parse_recipe
from ruler_tasks.util.bm25 import KeywordIndex, terms

count = load_tokenizer("cl100k_base").count
PLACEMENTS = [name for name, stage in STAGES.items() if stage.kind == "placement"]
FACT = "The zebra sleeps behind the lighthouse."


class Tools:
    count = staticmethod(count)

    def __init__(self):
        self.prompts = []

    def ask(self, prompts, max_tokens):
        self.prompts += prompts
        return [f"note {len(self.prompts) - len(prompts) + n}" for n in range(len(prompts))]


def prose(*planted, paragraphs=60):
    random = Random(0)
    words = ["river", "stone", "window", "garden", "letter", "engine", "market", "sleeps", "works", "naïve"]
    text = [[f"The {' '.join(random.choices(words, k=7))}." for _ in range(4)] for _ in range(paragraphs)]
    for sentence, paragraph in zip(planted, random.sample(text, len(planted)), strict=True):
        paragraph.insert(2, sentence)
    return "\n\n".join(map(" ".join, text))


def retrieve(name, context, question, budget, tools=None):
    system = parse_recipe(name)()
    system.ingest(context, tools or Tools())
    return system.retrieve(question, budget)


def test_keyword_scores_are_those_of_bm25s():
    texts = [*prose(FACT).split("\n\n"), "", "of the", "Zebra, ZEBRA! (zebra)"]
    theirs = bm25s.BM25(method="lucene")
    theirs.index([terms(text) for text in texts], show_progress=False)
    for query in ("Where is the zebra?", "naïve river engine"):
        assert np.allclose(KeywordIndex(texts).scores(query), theirs.get_scores(terms(query)), atol=1e-5)
    assert terms('The "AB-12", it is 3,100.') == ["ab-12", "3,100"]


@given(st.text("ab .\n!é", max_size=200), st.sampled_from(["sentence", "fixed=16", "sliding", "parent"]))
def test_chunks_leave_nothing_out(text, name):
    system = parse_recipe(f"{name}+bm25")()
    system.ingest(text, Tools())
    chunks = system.chunks
    assert {at for start, end in chunks.matched for at in range(start, end)} == set(range(len(text)))
    assert (chunks.shown[:, 0] <= chunks.matched[:, 0]).all()


def test_fixed_chunks_have_their_size_and_overlap():
    chunks = STAGES["fixed"].run(prose(), count, size=100)
    assert all(85 <= count(text) <= 115 for text in list(chunks.texts())[:-1])
    spans = chunks.matched[:-1]
    assert np.allclose((spans[:-1, 1] - spans[1:, 0]) / np.diff(spans)[:-1, 0], 0.25, atol=0.03)


@pytest.mark.parametrize("chunking", ["sentence", "fixed=32", "sliding", "parent"])
@pytest.mark.parametrize("selection", ["bm25", "ranked-window"])
def test_every_combination_finds_the_fact_and_keeps_to_the_budget(chunking, selection):
    context = prose(FACT)
    for compression, placement in itertools.product(["", "+extractive"], PLACEMENTS):
        name = f"{chunking}+{selection}{compression}+{placement}"
        passages = retrieve(name, context, "Where is it that the zebra sleeps?", 200)
        reading = within_budget(passages, context, 200, count)
        assert (FACT in reading.text, reading.over_budget) == (True, False), name
        assert all(len(piece) == 3 for piece in reading.pieces), name
        assert reading.tokens > 100, name


def test_a_child_brings_its_paragraph_and_overlaps_are_read_once():
    context = prose(FACT)
    [paragraph] = [text for text in context.split("\n\n") if FACT in text]
    assert [passage.text for passage in retrieve("parent+bm25", context, "zebra", 300)] == [paragraph]
    assert [passage.text for passage in retrieve("sliding+bm25", context, "zebra", 300)] == [paragraph]


def test_recent_is_the_end_in_one_piece():
    context = prose()
    [passage] = retrieve("recent", context, "anything", 100)
    assert context.endswith(passage.text)
    assert 85 <= count(passage.text) <= 100


def test_a_chunk_over_the_budget_is_cut_to_it():
    [passage] = retrieve("fixed=500+bm25", prose(), "river", 50)
    assert count(passage.text) == 50


def test_the_window_follows_a_chain_that_one_search_cannot():
    chain = ["Okonkwo works for Hartley.", "Hartley sold out to Brightwell.", "Brightwell banks in Tromsø."]
    context, question = prose(*chain), "In which town does the firm that Okonkwo works for keep its money?"
    once, again = (retrieve(name, context, question, 150) for name in ("bm25", "ranked-window"))
    assert [passage.text for passage in again[:3]] == chain
    assert [passage.text for passage in once if passage.text in chain] == chain[:1]


def test_placements():
    def placed(name):
        return retrieve(f"bm25+{name}", prose(FACT), "zebra river", 150)

    ranks = [passage.rank for passage in placed("edges")]
    assert (ranks[:2], ranks[-2:], max(ranks) in ranks[3:-3]) == ([0, 2], [3, 1], True)
    starts = [passage.start for passage in placed("original")]
    assert starts == sorted(passage.start for passage in placed("best-first"))
    summary, *detail = placed("summary-first")
    assert summary.text == FACT
    assert FACT in [passage.text for passage in detail]
    assert [passage.start for passage in detail] == sorted(passage.start for passage in detail)


def test_a_model_condenses_four_budgets_of_text():
    apart, in_turn = Tools(), Tools()
    notes = retrieve("bm25+abstractive", prose(FACT), "zebra river?", 100, apart)
    assert [passage.text for passage in notes] == ["note 0", "note 1", "note 2", "note 3"]
    assert 350 < sum(count(prompt.partition("Someone")[0]) for prompt in apart.prompts) <= 400
    [note] = retrieve("bm25+iterative", prose(FACT), "zebra river?", 100, in_turn)
    assert (note.text, "note 2" in in_turn.prompts[3], FACT in in_turn.prompts[0]) == ("note 3", True, True)


def test_real_embeddings_go_by_meaning():
    pytest.importorskip("torch")
    try:
        local_models.load(local_models.EMBEDDER)
    except InputError as error:
        pytest.skip(str(error))
    kitchen = ["The cook fried onions in butter.", "The chef then fried garlic in oil."]
    stars = ["Astronomers saw a comet pass Jupiter.", "Their telescope tracked the comet to Saturn."]
    context = " ".join([*kitchen, *stars])
    question = "What happened in outer space?"
    assert retrieve("bm25", context, question, 100) == []
    assert {passage.text for passage in retrieve("embeddings", context, question, 100)[:2]} == set(stars)
    assert [p.text for p in retrieve("meaning=2+embeddings", context, question, 100)] == [
        " ".join(stars),
        " ".join(kitchen),
    ]
    rooms = "Key 1 opens the garage. Key 2 opens the kitchen. Key 3 opens the chapel."
    for name in ("rerank", "cross-encoder"):
        assert "kitchen" in retrieve(name, rooms, "Which key is for where meals are cooked?", 100)[0].text
        assert retrieve(name, rooms, "Zzyzx?", 100) == []


@pytest.mark.parametrize("silent", ["_chance_of_choice", "_chance_of_question"])
def test_either_language_model_breaks_ties_and_leaves_the_rest_in_order(silent, monkeypatch):
    pytest.importorskip("transformers")
    # The real ones are downloads of 3 GB each.
    monkeypatch.setattr(local_models, "CHOOSER", (local_models.CHOOSER[0], "google/flan-t5-small"))
    monkeypatch.setattr(
        local_models, "DESCRIBER", (local_models.DESCRIBER[0], "HuggingFaceTB/SmolLM2-135M-Instruct")
    )
    monkeypatch.setattr(local_models, silent, lambda _, options: np.zeros(len(options), np.float32))
    try:
        for name in ("CROSS_ENCODER", "CHOOSER", "DESCRIBER"):
            local_models.load(getattr(local_models, name))
    except InputError as error:
        pytest.skip(str(error))
    # A first stage with no opinion, so that only a language model can put the right text on top.
    monkeypatch.setattr(local_models, "relevance", lambda _, texts: np.zeros(len(texts), np.float32))
    texts = ["Ann bought a hammer.", "Bob bought a pear.", "Ann bought an apple.", "It rained."]
    scores = local_models.relevance_with_ties_broken("Which sentence says what fruit Ann bought?", texts)
    assert np.argsort(-scores, kind="stable").tolist() == [2, 0, 1, 3]
    assert retrieve("tie-break", " ".join(texts), "What did Bob buy?", 100)[0].text == texts[1]


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("bm52", "did you mean 'bm25'"),
        ("fixed", "fixed+bm25"),
        ("bm25+recent", "with a comma"),
        ("bm25=3", "takes no size"),
        ("fixed=0+bm25", "from 16"),
        ("bm25+", "choose from"),
    ],
)
def test_a_bad_recipe_says_how_to_mend_it(name, hint):
    with pytest.raises(InputError) as caught:
        parse_recipe(name)
    assert hint in str(caught.value)
