from treadle import Agent, ModelError, tool
from treadle.testing import ScriptedModel, call


@tool(risk="destructive")
def refund() -> str:
    """Needs approval."""
    return "Refunded."


def _answer(request):
    last = request.messages[-1]
    if last.content == "fail":
        return ModelError("No.", "provider_rejected")
    return call("refund") if last.content == "refund" else f"Heard: {last.content}"


def echo(name="echo", **options):
    return Agent(name=name, model=ScriptedModel.answering(_answer), tools=[refund], **options)
