import re
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.service import ok, refused
from treadle.api.console.maths import ATTRIBUTES

BLOCKS = ["\n", "\n\n", "word", "# ", "- ", "1. ", "2", ". ", "> ", "```", "    ", "---", "===", "|a|b|", "|-|-:", "x"]
INLINES = [
    *("$", "$$", "\\[", "\\]", "\\(", "\\)", "\\text{", "\\style{a}", "}", "[x] ", "<br>", "http://h/"),
    "*",
    "`",
    "[a]",
    "![a]",
    "(http://h/)",
    "(javascript:x)",
    "(data:image/png;x)",
    "<b onclick=x>",
    '"',
    "<http://h>",
]
HARMLESS = {"class", "href", "target", "rel", "start", "value", "type", "checked", "disabled"}
PIECES = st.lists(st.sampled_from(BLOCKS + INLINES), max_size=25).map("".join)


def render(client, *texts):
    return ok(client.post("/console/markdown", json={"texts": texts}))["data"]


def html(rendered):
    return rendered["settled"] + rendered["rest"]


def attributes(markup):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, pairs: found.extend((tag, *pair) for pair in pairs)
    parser.feed(markup)
    return found


@settings(max_examples=100)
@given(PIECES, PIECES)
@example("1. a\n\n2", ". b")
@example("word\n|a|b|\n|-|-", "x")
def test_what_is_settled_never_changes_as_the_text_grows(client, start, more):
    early, whole = render(client, start, start + more)
    [tail] = render(client, (start + more).split("\n", early["settled_lines"])[-1])
    assert early["settled"] + html(tail) == html(whole)


@given(PIECES)
@example("![a](http://h/) [a](javascript:x) <b onclick=x>\n\n|a|\n|-:|")
@example(r"$\text{<img src=x onerror=y>} \style{color:red}{a} \class{b}{c}$ $\href{javascript:x}{a}$")
def test_no_text_yields_an_attribute_that_loads_runs_or_styles(client, text):
    for tag, name, value in attributes(html(*render(client, text))):
        assert name in HARMLESS | ATTRIBUTES, (tag, name)
        assert name != "href" or value.startswith("http")


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 and x**2 + y**2",
        "$5 or $6, US$7 and $HOME/$USER",
        "__init__ in setup.py",
    ],
)
def test_what_only_looks_like_markup_stays_as_written(client, text):
    assert html(*render(client, text)) == f"<p>{text}</p>\n"


@pytest.mark.parametrize("tex", [r"$\frac{1$", r"$\newcommand{\a}{bb}\a$"])
def test_tex_that_is_not_typeset_is_shown_as_written(client, tex):
    assert html(*render(client, tex)) == f'<p><code class="verbatim">{tex}</code></p>\n'


def test_a_row_with_too_many_cells_loses_none(client):
    cells = re.findall("<td>(.*)</td>", html(*render(client, "|a|b|\n|-|-|\n|1|2|3|4|\n|5|6|\n7|8")))
    assert cells == ["1", "2 | 3|4", "5", "6", "7", "8"]


def test_finished_blocks_settle(client):
    [rendered] = render(client, "one\n\ntwo\n\nthr")
    assert rendered == {"settled": "<p>one</p>\n", "settled_lines": 2, "rest": "<p>two</p>\n<p>thr</p>\n"}


def test_a_text_that_would_take_minutes_is_given_up(client):
    table = "|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n"
    assert render(client, "fine", table * 160) == [{"settled": "", "settled_lines": 0, "rest": "<p>fine</p>\n"}, None]


def test_a_batch_past_its_limits_is_refused(client):
    assert "250,000" in refused(client.post("/console/markdown", json={"texts": ["a" * 125_001] * 2}), 413)
    assert "100" in refused(client.post("/console/markdown", json={"texts": [""] * 101}), 422)


@pytest.mark.parametrize("path", ["/", "/client.js", "/console/0/console/main.js", "/console/0/console/styles/all.css"])
def test_files_carry_the_policy_and_are_compressed_and_revalidated(client, path):
    response = client.get(path)
    assert "default-src 'none'" in response.headers["content-security-policy"]
    plain = client.get(path, headers={"Accept-Encoding": "identity"})
    assert (response.content, plain.headers.get("content-encoding")) == (plain.content, None)
    assert response.num_bytes_downloaded < plain.num_bytes_downloaded
    assert client.get(path, headers={"If-None-Match": response.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("path", ["main.js", "0/console/styles", "0/..%2fmarkdown.py", "0/a%00b"])
def test_only_the_consoles_own_files_are_served(client, path):
    refused(client.get(f"/console/{path}"), 404)


def test_a_browser_may_keep_only_the_files_that_this_release_names(client):
    [path] = re.findall(r'src="(.*?)"', client.get("/").text)
    assert "immutable" in client.get(path).headers["cache-control"]
    assert client.get(re.sub("[0-9a-f]{16}", "0" * 16, path)).headers["cache-control"] == "no-cache"
