"""Terms, passages and BM25, with no index."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.attachments.samples import pdf, writing
from tests.attachments.uploads import about, upload
from treadle import Agent
from treadle.ranking import rank, snippet, split, terms
from treadle.testing import ScriptedModel, call

OTHERS = ["Nothing to see here.", "今天天气很好", "Это другое"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("She was running late", "runs"),
        ("Wir fahren nach Zürich", "ZURICH"),
        ("un cafe\u0301 noir", "café"),
        ("Die Straße in Łódź", "strasse"),
        ("Die Straße in Łódź", "lodz"),
        ("İSTANBUL'da", "istanbul"),
        ("我们明天去北京开会", "北京"),
        ("我家的猫很可爱", "猫"),
        ("東京タワーに行きました", "ﾀﾜｰ"),
        ("新しいiPhoneを買った", "iphone"),
        ("서울에서 만나요", "서울"),
        ("ฉันชอบกินข้าวผัด", "ข้าวผัด"),
        ("Я читаю книги", "книга"),
        ("मुझे किताब चाहिए", "किताब"),
        ("call get_user_name()", "user"),
        ("To be or not to be", "be or not"),
        ("The WHO said so", "what did the WHO do"),
    ],
)
def test_a_word_is_found_in_another_form(text, query):
    assert [index for index, _ in rank([*OTHERS, text], query)] == [len(OTHERS)]


@pytest.mark.parametrize("number", ["7", "007", "9" * 18, "9" * 19, "9" * 5000])
def test_a_number_is_found_only_as_it_is_written(number):
    texts = [f"order {each}" for each in ("7", "007", "70", "9" * 18, "9" * 19, "9" * 5000)]
    assert [texts[index] for index, _ in rank(texts, number)] == [f"order {number}"]
    assert max(terms(number)) < 2**64


def test_scores_are_those_of_another_implementation():
    import bm25s

    chance = random.Random(1)
    texts = [[f"w{int(chance.paretovariate(1))}" for _ in range(chance.randint(1, 60))] for _ in range(200)]
    oracle = bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    oracle.index(texts, show_progress=False)
    expected = {index: score for index, score in enumerate(oracle.get_scores(["w2", "w7", "w11"])) if score}
    assert dict(rank(map(" ".join, texts), "w2 w7 w11")) == pytest.approx(expected, rel=1e-4)


@given(st.text("ab .\n#。", max_size=300), st.integers(4, 50))
def test_passages_hold_the_whole_text_and_know_their_place(text, size):
    passages = list(split(text, size))
    assert all(len(each.text) <= size and text[each.offset :].startswith(each.text) for each in passages)
    assert "".join("".join(each.text for each in passages).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("filler", "found", "query"), [("one red word ", "red foxes", "red fox"), ("天気", "東京", "東京")]
)
@pytest.mark.parametrize("before", [0, 3, 100, 200])
def test_a_snippet_shows_the_best_match(filler, found, query, before):
    shown = snippet(f"{filler * before}{found} {filler * (200 - before)}", query)
    assert found in shown and len(shown) <= 242 and "…" in shown


def test_a_search_in_a_file_gives_its_page(serve):
    def search(request):
        return call("agent.read_attachment", attachment_id=file["id"], query="when are refunds paid")

    model = ScriptedModel(search, "Found.")
    api = serve(Agent(model=model, max_excerpt_chars=500, send_media_to_model=False))
    pages = "Opening hours", "Who gets a refund", "Every refund is paid within a week"
    file = upload(api, pdf(*map(writing, pages)), "terms.pdf")
    api.run(about(file))
    _, best, second = model.requests[1].messages[-1].content.split("\n")
    assert best.endswith(f", page 3] {pages[2]}") and second.endswith(f", page 2] {pages[1]}")
