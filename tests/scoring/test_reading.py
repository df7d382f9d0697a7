"""What must hold of every reply, and how thinking is removed."""

import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruler_tasks.scorers import mentions, statement
from ruler_tasks.scorers.final_answer import final_answer, plain_answer
from ruler_tasks.scorers.registry import get_scorer
from ruler_tasks.scorers.reply_score import score_reply
from ruler_tasks.scorers.reward import reward
from ruler_tasks.scorers.scorer import AnswerKey
from ruler_tasks.scorers.thinking import MARKS, is_mark, opened_by, visible_text

seeded = settings(derandomize=True, max_examples=300, deadline=None)

ROWS = [  # the scorer, the right value and a wrong one
    ("all", "OPAL-CRANE-5708", "SILVER-PANDA-9547"),
    ("all", "7560324", "7560325"),
    ("all", "3e2e3a56-d086-4f0b-91be-7d2f61805ad6", "98c7f41a-a1be-4475-b6ad-9939a1735ac9"),
    ("all", "Felix", "Soren"),
    ("number", "1204", "204"),
    ("absent", "NOT FOUND", "AMBER-KOALA-7873"),
    ("verbatim", "Tag JADE-WREN-6474 marks Ann's key", "Tag ONYX-WREN-1497 marks Ann's key"),
]
STATEMENTS = {  # and whether the first value is the one meant
    "{0}": True,
    "Answer: {0}": True,
    "I first took it for {1}.\n\nAnswer: {0}": True,
    "I looked at {1}. The final answer is {0}.": True,
    "Answer: {0} ({1} was cancelled)": True,
    "Answer: {0}\n\n- {1} came earlier": True,
    "{1} came up.\n\n## Answer\n\n```\n{0}\n```": True,
    '{{"answer": "{0}", "seen": "{1}"}}': True,
    "<think>Answer: {1}</think>{0}": True,
    "Answer: {0} or {1}": False,
    "Answer: {1}, {0}": False,
}
MARKDOWN = ["{}", "**{}**", "*{}*", "_{}_", "__{}__", "`{}`", "**`{}`**", r"$\text{{{}}}$", "<b>{}</b>"]
POLITE = ["{}", "Sure! Happy to help.\n\n{}", "{}\n\nLet me know if you need anything else, or more detail."]
WIDE = str.maketrans("0123456789:", "０１２３４５６７８９：")
TYPOGRAPHY = [
    *(lambda text, dash=dash: text.replace("-", dash) for dash in "‐‑–—−"),
    *(lambda text, space=space: text.replace(" ", space) for space in ("\u00a0", "\u202f", "  ")),
    *(lambda text, mark=mark: text.replace("7560324", mark.join(["7", "560", "324"])) for mark in ",. "),
    lambda text: text.translate(WIDE),
    lambda text: text.replace("'", "’"),
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("Answer:", "**Answer:**"),
]


@seeded
@given(
    st.sampled_from(ROWS),
    st.sampled_from(list(STATEMENTS)),
    st.sampled_from(MARKDOWN),
    st.sampled_from(POLITE),
    st.lists(st.sampled_from(TYPOGRAPHY), max_size=3),
)
def test_no_style_alters_a_score_and_no_wrong_value_passes(row, statement, markdown, polite, changes):
    scorer, right, wrong = row

    def scored(*values):
        plain = statement.format(*values)
        styled = polite.format(statement.format(*map(markdown.format, values)))
        for change in changes:
            styled = change(styled)
        before, after = (score_reply(r, [right], scorer=scorer, distractors=[wrong]) for r in (plain, styled))
        assert before[:2] == after[:2], styled
        return after.strict

    assert scored(right, wrong) == STATEMENTS[statement]
    assert scored(wrong, right) == scored(wrong, wrong) == 0


RULES = [
    rule for module in (statement, mentions) for rule in vars(module).values() if isinstance(rule, re.Pattern)
]
WORDS = sorted({word for rule in RULES for word in re.findall(r"(?<!\\)[a-z']{2,}", rule.pattern)})


@pytest.mark.parametrize(
    "frame",
    ["{} A-11", "A-11 {} B-22", "A-11 is {}. B-22", "B-22. {}: A-11", "A-11 - {} B-22", "Answer: {}, A-11"],
)
def test_the_quick_way_agrees_with_the_rules(frame):
    key, scorer = AnswerKey(["A-11"], ["B-22"]), get_scorer("all")
    replies = [frame.format(word + ending) for word in WORDS for ending in ("", "s", "ed", "ing")]
    quick = {reply: answer for reply in replies if (answer := plain_answer(reply, key))}
    assert len(quick) > 500
    assert [r for r, answer in quick.items() if answer[:2] != final_answer(r, key, scorer)[:2]] == []


@pytest.mark.parametrize(("opens", "closes"), MARKS.values(), ids=list(MARKS))
def test_thinking_earns_nothing_and_costs_nothing(opens, closes):
    assert visible_text(f"{opens or ''}It is 1.{closes}\n\nIt is 2.") == "It is 2."
    assert visible_text(f"The template opened this.{closes}It is 2.") == "It is 2."
    if opens:
        assert visible_text(f"{opens}It is 1, or") == ""
        assert opened_by(f"<|assistant|>{opens}\n") == opens
        assert opened_by(f"<|assistant|>{opens}\n\n{closes}\n\n") == ""


@pytest.mark.parametrize(
    ("reply", "visible"),
    [
        (
            "<|channel|>analysis<|message|>1<|end|><|start|>assistant<|channel|>final<|message|>2<|return|>",
            "2",
        ),
        ("analysisWe need 1.assistantfinal2", "2"),
        ("analysisWe need to find", ""),
        ("analysis of the notes gives 2", "analysis of the notes gives 2"),
        ("<|channel>thought\n1<channel|>2<turn|>", "2"),
        ("<|START_THINKING|>1<|END_THINKING|><|START_RESPONSE|>2<|END_RESPONSE|>", "2"),
        ("Here is my thought process: it is 2", "Here is my thought process: it is 2"),
        (" [2] ", " [2] "),
    ],
)
def test_whole_replies_of_some_families(reply, visible):
    assert visible_text(reply) == visible


def test_a_local_model_keeps_only_the_tokens_that_mark_thinking():
    assert [is_mark(t) for t in ("[THINK]", "<|channel|>", "<channel|>", "<|im_end|>")] == [1, 1, 1, 0]


@pytest.mark.parametrize("scorer", ["all", "words", "number", "absent", "verbatim"])
@pytest.mark.parametrize("filler", [" ", "1"])
def test_a_huge_reply_is_scored(scorer, filler):
    """Work that grew with the square of the size would take minutes here."""
    assert score_reply(f"Answer: {filler * 200_000} x", ["57"], scorer=scorer).strict == 0


@pytest.mark.parametrize("unit", ["1,", "1, ", "1/", "11 or ", "1 and ", "!", "not 1 ", "red-fox: 1\n"])
def test_a_long_loop_is_read_in_linear_time(unit):
    def seconds(size):
        reply, start = f"Answer: {unit * (size // len(unit))} 11 x", time.process_time()
        score_reply(reply, ["11"], scorer="number")
        assert reward({"outputs": ["11"], "scorer": "number"}, reply) == 0
        return time.process_time() - start

    assert seconds(80_000) < 24 * max(seconds(10_000), 0.02)  # quadratic time would give 64
