import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruler_tasks.data import recount
from ruler_tasks.generators.tokenizer import load_tokenizer

PIECES = [
    *" . \n\t\r/'s7aB…語\u00a0\u0085\u2003\x1c\u0301",
    ". ",
    ". ",
    "  ",
    " the",
    "123",
    "'ll",
    "<|endoftext|>",
]


@pytest.mark.parametrize("name", recount._ADD_UP)
@settings(max_examples=300)
@given(text=st.lists(st.sampled_from(PIECES), max_size=30).map("".join), stretch=st.sampled_from([5, 1000]))
def test_counting_by_parts_is_exact(name, text, stretch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recount, "_STRETCH", stretch)
        patch.setattr(recount, "_REMEMBERED", 2000)
        patch.setattr(recount, "_LEAST_SENTENCE", 3)
        assert recount.recounter(name).count(text) == load_tokenizer(name).count(text)
