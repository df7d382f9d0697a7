import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks.generators.registry import select_tasks
from ruler_tasks.generators.rows import make_row
from ruler_tasks.generators.settings import Settings
from ruler_tasks.scorers.echo import echo_share
from ruler_tasks.scorers.matching import SCORERS
from ruler_tasks.scorers.reply_score import score_reply

CODE = "7301946"
WORDS = ["apple", "river", "stone"]
SENTENCE = "The gate code is QUARTZ-LYNX-7740."


@pytest.mark.parametrize(
    "reply",
    [
        CODE,
        f"**{CODE}**",
        f"_{CODE}_",
        f"The code is {CODE}.",
        f"The code is {CODE}. It was in the second note. Nothing else matched. Ask if you need more.",
        f"密码是{CODE}。",
        f"<think>maybe 5550123</think>{CODE}",
        f"First I saw 5550123.\n\n**Final answer:** {CODE}\n\nThe other, 5550123, is for another key.",
    ],
)
def test_right_in_any_dress(reply):
    assert score_reply(reply, [CODE], distractors=["5550123"])[:3] == (1, 1, None)


@pytest.mark.parametrize(
    ("reply", "recall", "fault"),
    [
        ("5550123", 0, "distractor"),
        ("It is 1112223.", 0, "invented"),
        (f"{CODE} or 5550123", 1, "guesses"),
        (f"{CODE}, 1112223, 4445556", 1, "guesses"),
        (f"Answer: {CODE}\n1112223\n4445556", 1, "guesses"),
        (f"1{CODE}", 1, "other"),
        ("The text doesn't mention that key.", 0, "not_there"),
        (f"It may be {CODE}. Answer: 5550123", 1, "distractor"),
        (f"<think>maybe {CODE}", 0, "empty"),
        (f"maybe {CODE}</think>I give up", 0, "other"),
        (" \n", 0, "empty"),
    ],
)
def test_wrong_replies_name_their_fault(reply, recall, fault):
    assert score_reply(reply, [CODE], distractors=["5550123"])[:3] == (recall, 0, fault)


def test_part_of_the_answer():
    assert score_reply("ab", ["ab", "cd"])[:3] == (0.5, 0, "partial")
    assert score_reply("ab", ["ab", "cd"], scorer="any")[:3] == (1, 1, None)
    assert score_reply("ab and", ["ab", "cd"], cut_off=True).fault == "cut_off"


def test_values_that_the_question_names_are_not_guesses():
    reply = "ABCDE points to FGHIJ"
    assert score_reply(reply, ["FGHIJ"]).fault == "guesses"
    assert score_reply(reply, ["FGHIJ"], meta=json.dumps({"given": ["ABCDE"]})).strict == 1


@pytest.mark.parametrize(
    ("scorer", "outputs", "distractors", "reply", "strict"),
    [
        ("words", WORDS, ["common", "cloud"], "Sure! The most common words are apple, river and stone.", 1),
        ("words", WORDS, ["cloud"], "1. **Apple** (30 times)\n2. river - appears 30 times\n3. stone", 1),
        ("words", WORDS, ["cloud"], "apple, river, stone, cloud", 0),
        ("words", WORDS, [], "apple, river, stone, moss, fern, lake, hill", 0),
        ("words", WORDS, [], "apple moss fern river lake hill stone", 0),
        ("words", WORDS, [], "pineapple, river, stone", 0),
        ("number", ["57"], ["41"], "was 41, now 57. Answer: 57", 1),
        ("number", ["57"], ["41"], "was 41, now 57", 0),
        ("number", ["1204"], [], "Answer: 1,204.", 1),
        ("number", ["7"], [], "Answer: seven", 1),
        ("number", ["57"], [], "Answer: 57.5", 0),
        ("number", ["57"], [], "Answer: -57", 0),
        ("number", ["57"], [], "Answer: 56-57", 0),
        ("verbatim", [SENTENCE], ["AMBER-FOX-1234"], f'Answer: "{SENTENCE}"', 1),
        ("verbatim", [SENTENCE], [], SENTENCE.lower(), 0),
        ("verbatim", [SENTENCE], ["AMBER-FOX-1234"], f"{SENTENCE} Or AMBER-FOX-1234.", 0),
        ("verbatim", ["One line.\nAnd here is another."], [], "Answer: One line.\nAnd here is another.", 1),
        ("absent", ["QUARTZ-LYNX-7740"], [], "Answer: NOT FOUND", 0),
        ("absent", ["QUARTZ-LYNX-7740"], [], "Answer: QUARTZ-LYNX-7740", 1),
        ("all", ["New York City"], ["York"], "It is New York City.", 1),
    ],
)
def test_each_scorer(scorer, outputs, distractors, reply, strict):
    assert score_reply(reply, outputs, scorer=scorer, distractors=distractors).strict == strict


@pytest.mark.parametrize(
    ("reply", "strict", "invented"),
    [
        ("Answer: NOT FOUND", 1, False),
        ("The notes do not give a code for that door.", 1, False),
        ("There is no such entry.", 1, False),
        ("The other door has AMBER-FOX-1234.\nAnswer: not found", 1, False),
        ("Answer: AMBER-FOX-1234", 0, True),
        ("It is not stated, but probably JADE-OWL-9911.", 0, True),
        ("Hello!", 0, False),
    ],
)
def test_absent_facts(reply, strict, invented):
    result = score_reply(reply, ["NOT FOUND"], scorer="absent", distractors=["AMBER-FOX-1234"])
    assert (result.strict, result.invented) == (strict, invented)


def test_exact_match_and_f1():
    def both(reply, *outputs):
        result = score_reply(reply, outputs, scorer="any")
        return result.exact_match, result.f1

    assert both("The Denver Broncos.", "Panthers", "Denver Broncos") == (1, 1)
    assert both("Broncos won", "Denver Broncos") == (0, 0.5)
    assert both("丹佛队。", "丹佛野马队") == (0, 0.75)


@given(st.text("abAB \n.", max_size=20), st.lists(st.text("abAB", min_size=1, max_size=3), min_size=1))
def test_recall_is_rulers_metric(reply, outputs):
    found = [output.lower() in reply.lower() for output in outputs]
    assert score_reply(reply, outputs).recall == sum(found) / len(found)
    assert score_reply(reply, outputs, scorer="any").recall == max(found)


@given(
    st.text(),
    st.lists(st.text(), min_size=1, max_size=3),
    st.sampled_from([s.name for s in SCORERS]),
    st.text(),
)
def test_any_text_can_be_scored(reply, outputs, scorer, meta):
    result = score_reply(reply, outputs, scorer=scorer, distractors=[reply[:3]], meta=meta, echo=1.0)
    assert 0 <= result.recall <= 1
    assert result.strict == (result.fault is None)


@pytest.mark.parametrize("task", [*select_tasks(suite="core"), *select_tasks(suite="hard")])
def test_real_rows_pass_the_answer_and_fail_an_echo(task):
    row = make_row(task, 4096, 0, Settings())

    def scored(reply):
        fields = {"scorer": row.scorer, "distractors": row.distractors, "meta": row.meta}
        return score_reply(reply, row.outputs, echo=echo_share(reply, row.input), **fields)

    assert scored(f"Here is what I found.\n\nAnswer: {', '.join(row.outputs)}").strict == 1
    assert scored(row.input)[1:3] == (0, "echo")


@pytest.mark.parametrize("task", ["niah_single_1", "niah_single_2", "niah_multikey_3", "niah_multivalue"])
def test_quoting_the_evidence_is_no_echo(task):
    row = make_row(task, 4096, 0, Settings())
    sentences = row.context.replace("\n", " ").split(". ")
    reply = ". ".join(s for s in sentences if any(output in s for output in row.outputs))
    echo = echo_share(reply, row.input)
    assert echo > 0.5
    assert score_reply(reply, row.outputs, distractors=row.distractors, meta=row.meta, echo=echo).strict == 1


NODES = ["0a1b2c3d4e", "5f6a7b8c9d"]


@pytest.mark.parametrize(
    ("line", "graded"),
    [("**Final Answer:** [{}]", 1), ("Final Answer:   [{}].", 1), ("Final Answer:\n[{}]", 0), ("[{}]", 0)],
)
def test_graphwalks_wants_its_marker_and_list_on_the_last_line(line, graded):
    assert score_reply(line.format(", ".join(NODES)), NODES, scorer="graphwalks").graded == graded


def test_the_gap_after_a_thought_costs_nothing_wherever_the_thought_came():
    def graded(reply, **more):
        return score_reply(reply, ["x1A poem"], scorer="mrcr", meta='{"prefix": "x1"}', **more).graded

    assert graded("<think>hm</think>\n\nx1A poem") == graded("\n\nx1A poem", thought_apart=True) == 1
    assert graded("\n\nx1A poem") == 0


@pytest.mark.parametrize(
    ("reply", "key", "fault"),
    [
        ("Answer: ABCDE", {"outputs": ["FGHIJ"], "meta": '{"given": ["ABCDE"]}'}, "distractor"),
        (f"Answer: {NODES[0]}", {"outputs": NODES, "scorer": "nodes"}, "partial"),
        (f"Answer: {', '.join(NODES)}, 1122334455", {"outputs": NODES, "scorer": "nodes"}, "extra"),
        ("Answer: 8", {"outputs": ["7"], "scorer": "tally"}, "miscounted"),
        ("x1An ode", {"outputs": ["x1A poem"], "distractors": ["x1An ode"], "scorer": "mrcr"}, "distractor"),
    ],
)
def test_a_fault_says_what_happened(reply, key, fault):
    assert score_reply(reply, **key).fault == fault
