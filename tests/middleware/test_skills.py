import pytest

from treadle import Agent, ConfigurationError
from treadle.middleware import Skills
from treadle.testing import ScriptedModel, call


def write(folder, name, text, encoding="utf-8"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))


async def test_names_come_first_and_a_skill_is_loaded_on_demand(tmp_path):
    write(
        tmp_path,
        "refunds/Skill.MD",
        "---\r\nname: refunds\r\ndescription: >\r\n  How to\r\n  refund.\r\n---\r\nAsk why.",
        "utf-8-sig",
    )
    write(tmp_path, "refunds/forms/a.txt", "Form A")
    write(tmp_path, "secret.txt", "Not a skill's")
    (tmp_path / "refunds/link.txt").symlink_to(tmp_path / "secret.txt")
    loads = [{}, {"file": "forms/a.txt"}, {"file": "../secret.txt"}, {"file": "link.txt"}]
    model = ScriptedModel([call("load_skill", name="refunds", **each) for each in loads], "Done.", "Again.")
    agent = Agent(model=model, middleware=[Skills(tmp_path)])
    result = await agent.run("Refund me.")
    assert "- refunds: How to refund." in model.requests[0].system and "Ask why" not in model.requests[0].system
    results = [each.result for each in result.execution.tool_calls]
    assert results == ["Ask why.\n\n[Files of this skill, for load_skill: forms/a.txt]", "Form A", None, None]

    write(tmp_path, "returns/SKILL.md", "---\ndescription: How to take returns.\n---\n")
    await agent.run(result.thread)
    assert "- returns: How to take returns." in model.requests[-1].system


@pytest.mark.parametrize(
    ("text", "says"), [(None, "no SKILL.md"), ("Just text.", "a/SKILL.md must open"), ("---\n[\n---\n", "YAML")]
)
def test_a_wrong_folder_is_named(tmp_path, text, says):
    if text:
        write(tmp_path, "a/SKILL.md", text)
    with pytest.raises(ConfigurationError, match=says):
        Skills(tmp_path)
