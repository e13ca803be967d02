"""What a model gets of a large table, and of what was guessed or left out of a file."""

import pytest

from treadle import Agent, Capabilities, Message, Middleware, Thread
from treadle.testing import ScriptedModel, call

from . import authored
from .uploads import about, upload

ROWS = [["id", "city", "amount"], *([n, "Oslo" if n % 2 else "Lima", f"{n},10"] for n in range(50_000))]
CSV = ("Sales in 2026\n" + "\n".join(";".join(map(str, row)) for row in ROWS)).encode()
SUM, TOTAL = "SELECT sum(amount) FROM data", "| 1249980000 |"


def asking(*queries):
    """A model that queries the file that it was sent, and answers with the results."""

    def answer(request):
        if results := [message.content for message in request.messages if message.role == "tool"]:
            return "\n".join(results)
        file = request.messages[-1].attachments[0]
        return [call("agent.query_table", **{"attachment_id": file.id, **query}) for query in queries]

    return ScriptedModel.answering(answer)


def offered(request):
    return [tool.name for tool in request.tools]


async def ask(agent, data, filename):
    message, thread = Message(role="user", content="What is the total?"), Thread()
    message.add_attachment(data, filename)
    thread.add_message(message)
    return await agent.run(thread)


def test_a_large_table_is_outlined_and_all_of_it_is_summed(serve, database_url):
    foreign = {"sql": SUM}
    model = asking({"sql": SUM}, {"sql": "SELECT price FROM data"}, foreign)
    api = serve(Agent(model=model))
    foreign["attachment_id"] = upload(api, CSV, "other.csv")["id"]

    answer = api.run(about(upload(api, CSV, "sales.csv")))["content"]

    sent = model.requests[0].messages[-1].content
    assert 'Table "data" has 50000 rows and the columns ["id","city","amount"]' in sent
    assert "0;Lima;0,10" in sent and len(sent) < 8000
    assert "agent.query_table" in offered(model.requests[0])
    assert answer.count(TOTAL) == 1
    assert "no such column: price" in answer and "no table with that id" in answer


async def test_each_sheet_of_a_large_workbook_is_sampled_and_queried_in_process():
    model = asking({"sql": "SELECT sum(id * rate) FROM Orders JOIN Rates ON Orders.city = Rates.city"})
    book = authored.workbook(Orders=ROWS[:4001], Rates=[["city", "rate"], ["Oslo", 0.5]])

    result = await ask(Agent(model=model), book, "sales.xlsx")

    assert "| Oslo | 0.5 |" in model.requests[0].messages[-1].content
    assert result.content.endswith("| 2000000 |")


@pytest.mark.parametrize(("data", "tools"), [(b"a,b\n1,2\n", True), (CSV, False)], ids=["small", "no tools"])
async def test_the_tool_is_offered_only_where_it_is_of_use(data, tools):
    model = ScriptedModel("Done.", capabilities=Capabilities(tools=tools))

    await ask(Agent(model=model), data, "a.csv")

    sent = model.requests[0].messages[-1].content
    assert not offered(model.requests[0]) and "query_table" not in sent
    assert ("has 50000 rows" in sent) == (data == CSV)


async def test_neither_the_outline_nor_a_query_gets_round_a_guard():
    class Redacts(Middleware):
        async def on_attachment(self, ctx, attachment, text):
            return text.replace("Sales in 2026", "[removed]")

    model = asking({"sql": SUM})

    result = await ask(Agent(model=model, middleware=[Redacts()]), CSV, "a.csv")

    assert "withheld" in result.content
    assert not any("Sales in 2026" in message.content for message in model.requests[-1].messages)


@pytest.mark.parametrize(
    ("data", "note"),
    [("mug,£24.50\n".encode("cp1252"), "encoding was guessed to be cp125"), (authored.word_document(), "1 picture")],
    ids=["encoding", "picture"],
)
async def test_the_model_is_told_what_was_guessed_or_left_out(data, note):
    model = ScriptedModel("Done.")

    await ask(Agent(model=model), data, "file")

    assert note in model.requests[0].messages[-1].content
