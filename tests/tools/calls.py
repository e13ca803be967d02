"""Making a call as the engine does."""

from treadle.tools import ToolContext, ToolRunner


def context(reports=None, **fields):
    async def read_file(attachment, part):
        return f"bytes of {attachment}".encode()

    reports = [] if reports is None else reports
    defaults = {"user_id": "ada", "thread_id": "t", "run_id": "r", "metadata": {}, "attachments": []}
    return ToolContext(
        **defaults | fields,
        idempotency_key="key",
        on_progress=lambda *report: reports.append(report),
        read_file=read_file,
    )


async def call(function, arguments=None, ctx=None):
    runner = ToolRunner([function])
    [only] = runner.tools.values()
    return await runner.run(only, arguments or {}, ctx or context())
