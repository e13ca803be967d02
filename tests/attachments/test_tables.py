"""SQL over CSV files and workbooks."""

import csv
import io
import random
from decimal import Decimal

import pytest

from treadle.core.errors import InvalidRequest

from .authored import workbook

SUM = "SELECT count(*), sum(amount) FROM data"
_chance = random.Random(3)
AMOUNTS = [Decimal(_chance.randrange(-50_000, 900_000)) / 100 for _ in range(1500)]
RIGHT = f"| 1500 | {sum(AMOUNTS).normalize():f} |"
STYLES = {
    "plain": lambda amount: f"{amount}",
    "comma": lambda amount: f"{amount}".replace(".", ","),
    "grouped": lambda amount: f"{amount:,.2f}",
    "german": lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", ".,")),
    "french": lambda amount: f"{amount:,.2f}".translate(str.maketrans(",.-", "\u202f,−")),
    "full width": lambda amount: "".join(chr(ord(digit) + 0xFEE0) for digit in str(amount)),
    "accounts": lambda amount: f"(${-amount:,.2f})" if amount < 0 else f"${amount:,.2f}",
}


def orders(style=str):
    return [["id", "city", "amount"], *([n, "Oslo, Norway", style(amount)] for n, amount in enumerate(AMOUNTS))]


def as_csv(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue().encode()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("separator", ",;\t|")
def test_the_sum_is_the_same_however_the_table_was_saved(query, style, separator):
    assert query(as_csv(orders(STYLES[style]), separator), SUM).splitlines()[1:] == [RIGHT]


@pytest.mark.parametrize("save", [as_csv, lambda rows: as_csv(rows, ";"), lambda rows: workbook(Orders=rows)])
def test_titles_and_totals_are_set_aside_and_named(query, save):
    rows = orders(float)
    rows = [["Sales, by order", "", ""], ["Exported", "today"], [], *rows[:700], [], *rows[:1], *rows[700:]]

    result = query(save([*rows, ["Total", "", 5], ["Made by the till"]]), SUM)

    assert result.endswith(RIGHT)
    assert "Sales, by order" in result and "Total, 5 / Made by the till" in result and "repeat the header" in result


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("id;amount\n1;1.234\n2;2.000\n", "'1.234' was read as 1234"),
        ('id,amount\n1,"1,234"\n2,7\n', "'1,234' was read as 1234"),
        ("id;amount\n1;1,5\n2;2.5\n3;4.000\n", "'4.000' was read as 4000"),
        ("id,amount\n1,$5\n2,€7\n", "signs $, €"),
        ("id,amount\n1,5\n2,7\n3,7,50\n", "more cells than the header"),
        ("id,amount\n1,5\nSubtotal,5\n2,7\n", "count twice"),
    ],
)
def test_a_doubt_is_named(query, text, doubt):
    assert doubt in query(text.encode(), SUM)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,amount\n1,5\n2,7\n3,about 9\n", "'about 9' is text"),
        ('id,amount\n1,5\n"2,7\n3,9\n', "quotes in line 3"),
        ("id,price\n1,5\n", 'The tables are "data" \\("id", "price"\\)'),
    ],
)
def test_a_sum_that_would_be_wrong_is_refused(query, text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        query(text.encode(), SUM)


@pytest.mark.parametrize(
    "text",
    [
        "Sales, 2026\nOslo, Norway\nDraft, unchecked\nid;amount\n" + "1;0,5\n" * 40,
        "id,tags,amount\n" + "1,a;b,0.5\n" * 40,
        "sep=;\nid;amount\n" + "1;0,5\n" * 40,
        "```\nid,amount\n" + "1,0.5\n" * 40 + "```",
        "amount\n" + "0,5\n" * 40,
    ],
)
def test_the_separator_is_not_mistaken(query, text):
    assert query(text.encode(), SUM).endswith("| 40 | 20 |")


def test_a_table_saved_as_plain_text_is_known_and_a_log_is_none(extract):
    assert extract(as_csv(orders(), "\t").decode().encode("utf-16"), "a.txt").attributes["tables"][0]["rows"] == 1500
    assert "tables" not in extract(b"12:00:01,250 INFO started\n" * 500, "a.log").attributes


def test_codes_stay_text_and_gaps_are_null(query):
    data = b"zip,amount,,amount\n00501,4,x,1\n10001,N/A,y,2\n20002,,z,3\n30003,8,,4\n"

    assert query(data, "SELECT * FROM data LIMIT 2").splitlines() == [
        "| zip | amount | column_3 | amount_4 |",
        "| 00501 | 4 | x | 1 |",
        "| 10001 | NULL | y | 2 |",
    ]
    assert query(data, "SELECT avg(amount), median(amount_4), sum(amount) / 8 FROM DATA").endswith("| 6 | 2.5 | 1.5 |")
    assert query(data, "SELECT count(*) FROM data").endswith("| 4 |")


def test_sheets_are_tables_that_can_be_joined(query):
    book = workbook(
        **{"Q1 orders": [["city", "amount"], ["Oslo", 4], ["Lima", 0]], "Rates": [["city", "rate"], ["Oslo", 2.5]]}
    )

    assert query(book, 'SELECT sum(amount * rate) FROM "Q1 orders" JOIN rates USING (city)').endswith("| 10 |")


def test_a_misspelt_name_is_an_error_and_odd_names_work(query):
    data = b'city,"a ""b"" `c`"\n"O""slo",2\n'

    assert query(data, """SELECT "a ""b"" `c`" FROM data WHERE city = 'O"slo' -- it's \"""").endswith("| 2 |")
    with pytest.raises(InvalidRequest, match="no such column: town"):
        query(data, """SELECT count(*) FROM data WHERE "town" = 'Oslo'""")


def test_a_long_result_says_that_it_was_cut(query):
    result = query(as_csv(orders()), "SELECT * FROM data")

    assert len(result) <= 2000 and "Only the first" in result


def test_a_query_can_only_select(query, tmp_path):
    target = tmp_path / "other.db"
    for sql in [
        "DELETE FROM data",
        "WITH a AS (SELECT 1) DELETE FROM data",
        "SELECT 1; DROP TABLE data",
        "PRAGMA database_list",
        f"ATTACH '{target}' AS other",
        f"VACUUM INTO '{target}'",
        f"SELECT load_extension('{target}')",
        f"SELECT readfile('{target}')",
    ]:
        with pytest.raises(InvalidRequest, match="The query failed"):
            query(b"a,b\n1,2\n", sql)
    assert not target.exists()
