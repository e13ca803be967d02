"""A strict model provider on loopback, which speaks Chat Completions, Responses and Anthropic Messages.

    with MockProvider(call("add", a=1, b=2), Reply("It is 3.", reasoning="I added.")) as mock:
        agent = Agent(model=mock.model("anthropic"), tools=[add])
        ...
        assert mock.requests[-1].messages[-1].content == "3"
        assert not mock.rejections

Each accepted request takes the next step. Give steps to the constructor, or later to `mock.script(...)`. When none is
left, `mock.default` answers; it is a step too. A step is the same in every format:

    "text"                            streamed word by word, `mock.delay` seconds apart
    call(...), or a list of them      tool calls; a string as `ToolCall.arguments` is sent as it is
    Reply(...)                        text, reasoning (signed or sealed), calls, sources, finish and usage together
    Fail(429, retry_after=1)          an error status; it may have a `code` and `headers`
    Silence()                         no answer at all
    Cut("some text", after=2)         a stream that ends cleanly after that many words; `abrupt=True` drops the
                                      connection instead, and `error="..."` ends it with an error frame
    Raw(body, status, content_type)   these bytes, such as a recording; a list is sent piece by piece
    lambda request: step              decided from the `Received` request, on the server's thread

A request that a real provider would refuse gets a 400, uses up no step, and adds its reason to `mock.rejections`.
`mock.requests` has the accepted ones. Set `mock.context_chars` to have longer conversations overflow,
`mock.accepts_media = False` or `mock.max_images` to have files refused, or `mock.filtered_word` to have a content
filter stop any conversation that holds it; none of these counts as a rejection.

A model named as a real one has its habits: `mock.model("responses", "gpt-6.2-sol")` enforces a schema, which arrives as
`request.output_schema`. `clouds.MockCloud` stands in for Azure, Bedrock and Vertex.

For another process, pass `mock.env` and name a model from `MODEL_NAMES`.
"""

from .server import FORMATS, KEY, MODEL_NAMES, MockProvider
from .steps import Cut, Fail, Raw, Received, Silence

__all__ = ["FORMATS", "KEY", "MODEL_NAMES", "Cut", "Fail", "MockProvider", "Raw", "Received", "Silence"]
