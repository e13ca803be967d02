import pytest
from hypothesis import given
from hypothesis import strategies as st

from .samples import pdf, text_of

WESTERN = 'name,city,note\nRenée Müller,Zürich,"Crème brûlée\nà 4,50 €"\nJosé Peña,Málaga,“déjà payé”\n'
JAPANESE = "名前,住所,備考\n佐藤太郎,東京,よろしくお願いします\n鈴木花子,大阪,ありがとうございました\n"
RUSSIAN = "имя,город,заметка\nИван Петров,Москва,заказ оплачен\nАнна Смирнова,Казань,ждёт доставки\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize(
    ("table", "encoding"),
    [
        *(pytest.param(WESTERN, encoding, id=encoding) for encoding in [*UNICODE, "cp1252"]),
        pytest.param(JAPANESE, "shift_jis", id="shift_jis"),
        pytest.param(RUSSIAN, "cp1251", id="cp1251"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(extract, table, encoding):
    for separator in ",;\t":
        for line_end in ("\n", "\r\n", "\r"):
            text = table.replace(",", separator)

            result = extract(text.replace("\n", line_end).encode(encoding), "TABLE.CSV")

            assert (result.mime_type, text_of(result)) == ("text/csv", text)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(extract, encoding):
    text = "Ann Lee,Leeds,paid\n" * 30_000 + WESTERN

    assert text_of(extract(text.encode(encoding), "a.csv")).endswith(WESTERN)


def test_a_long_text_gains_no_lines(extract):
    assert text_of(extract(b"a" + b"\r\n" * 600_000, "a.txt")).count("\n") == 600_000


@given(st.text(st.characters(exclude_categories=["C"]) | st.sampled_from("\n\t")))
def test_any_utf8_text_comes_back_unchanged(extract, text):
    assert text_of(extract(f"Note: {text}".encode(), "a.txt")) == f"Note: {text}"


def test_nul_and_lone_surrogates_never_come_out(extract):
    assert text_of(extract(b"a stray\0 byte in a line of text", "a.txt")) == "a stray byte in a line of text"
    note = "/Subtype /FreeText /Contents <FEFF0061D83D0062>"
    assert "[Note] a\ufffdb" in text_of(extract(pdf("", annotations=[note])))


@pytest.mark.parametrize(
    ("name", "text", "mime_type"),
    [
        ("README.MD", "# Title\n", "text/markdown"),
        ("a.Json", '{"a": 1}', "application/json"),
        ("a.tsv", "a\tb\n", "text/tab-separated-values"),
        ("a.svg", "<svg><text>hi</text></svg>", "image/svg+xml"),
        ("a.xml", '<?xml version="1.0"?><a>b</a>', "application/xml"),
        ("a.ts", "const a = 1;\n", "text/plain"),
        ("a.vue", '<meta charset="utf-8"><template>hi</template>', "text/plain"),
        ("file", "test", "text/plain"),
        ("a.png", "not a picture", "text/plain"),
        ("cars.csv", "BMW,Audi\n1,2\n", "text/csv"),
        ("codes.csv", "MZ,Mozambique\n", "text/csv"),
        ("ids.csv", "ID3,ID4\n1,2\n", "text/csv"),
        ("formats.md", "A PDF starts with %PDF-1.7\n", "text/markdown"),
    ],
)
def test_text_is_typed_by_its_name_and_kept_as_written(extract, name, text, mime_type):
    result = extract(text.encode(), name)

    assert (result.mime_type, text_of(result)) == (mime_type, text)


def test_a_coloured_terminal_log_is_text(extract):
    assert text_of(extract(b"\x1b[1;31mERROR\x1b[0m disk full\n" * 3, "build.log")) == "ERROR disk full\n" * 3


@pytest.mark.parametrize("name", ["page.HTML", "export.xls", "file"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_web_page_gives_its_visible_text(extract, name, encoding):
    page = f'<html><head><meta charset="{encoding}"><style>p{{}}</style></head><script>x()</script><p>Thé &amp; café'

    result = extract(page.encode(encoding), name)

    assert (result.mime_type, text_of(result).strip()) == ("text/html", "Thé & café")


def test_a_web_page_with_unclosed_tags_is_read_to_its_end(extract):
    assert "the end" in text_of(extract(b"<div>row " * 2000 + b"the end", "a.html"))


def test_a_web_page_is_never_cut_short_silently(extract):
    assert "nested too deeply" in extract(b"<div>row " * 3000, "a.html").reason
