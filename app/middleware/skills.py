"""Skills: folders with a `SKILL.md`, which the model knows by name and loads when it needs one."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from .._public import CallModel, ConfigurationError, Middleware, ModelRequest, Reply, RunContext, ToolError, tool

MAX_FILE_BYTES, MAX_LISTED_FILES = 2**20, 100
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path


class Skills(Middleware):
    """Lists each skill's name and description in the system prompt, and gives the model the tool `load_skill`.

    The folder is looked at for each model call, so old threads get new and changed skills too.
    """

    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder).resolve()
        self._parsed: dict[Path, tuple[int, Skill]] = {}
        if not self._skills():
            raise ConfigurationError(f"Skills: there is no SKILL.md in {str(folder)!r}, or in a folder directly in it.")
        self.tools = [tool(self._load, name="load_skill", risk="read_only")]

    async def wrap_model(self, ctx: RunContext, request: ModelRequest, call_next: CallModel) -> Reply:
        if not any(spec.name == "load_skill" for spec in request.tools):
            return await call_next(request)
        listing = [f"- {skill.name}: {skill.description}" for skill in (await asyncio.to_thread(self._skills)).values()]
        opening = "You have these skills. Before a task that one of them fits, call load_skill with its name."
        return await call_next(request.instructed("\n".join([opening, *listing])))

    def _load(self, name: str, file: str | None = None) -> str:
        """Get a skill's instructions, or one of the files that come with it.

        Args:
            name: The skill's name.
            file: A path that the skill lists. Leave it out to get the instructions.
        """
        skills = self._skills()
        if not (skill := skills.get(name)):
            raise ToolError(f"There is no skill {name!r}. The skills are: {', '.join(skills)}.")
        files = {path.relative_to(skill.folder).as_posix(): path for path in _files_in(skill.folder)}
        if not file:
            listed = ", ".join(list(files)[:MAX_LISTED_FILES])
            return skill.instructions + (f"\n\n[Files of this skill, for load_skill: {listed}]" if files else "")
        if not (path := files.get(file.removeprefix("./"))) or path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"The skill has no file {file!r} of at most {MAX_FILE_BYTES:,} bytes.")
        try:
            return path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise ToolError(f"{file!r} is not UTF-8 text.") from None

    def _skills(self) -> dict[str, Skill]:
        skills: dict[str, Skill] = {}
        for path in sorted([*self._folder.glob("*"), *self._folder.glob("*/*")]):
            if path.name.lower() == "skill.md":
                changed = path.stat().st_mtime_ns
                if self._parsed.get(path, (0,))[0] != changed:
                    self._parsed[path] = changed, _parse(path)
                skill = self._parsed[path][1]
                if skills.setdefault(skill.name, skill) is not skill:
                    raise ConfigurationError(f"Skills: two skills are named {skill.name!r}.")
        return skills


def _files_in(folder: Path) -> list[Path]:
    """Neither hidden files, nor links that lead out of the folder."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.name.lower() != "skill.md"
        and path.resolve().is_relative_to(folder.resolve())
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _parse(path: Path) -> Skill:
    where = f"Skills: {path.parent.name}/{path.name}"
    try:
        parts = _FRONT_MATTER.fullmatch(path.read_text("utf-8-sig"))
        front = yaml.safe_load(parts[1]) if parts else None
    except UnicodeDecodeError:
        raise ConfigurationError(f"{where} is not UTF-8. Save it as that.") from None
    except yaml.YAMLError as error:
        raise ConfigurationError(f"{where} does not open with valid YAML: {error}") from None
    if not (parts and isinstance(front, dict) and front.get("description")):
        raise ConfigurationError(f"{where} must open with its `name` and `description` between two lines of `---`.")
    description = " ".join(str(front["description"]).split())
    return Skill(str(front.get("name") or path.parent.name), description, parts[2].strip(), path.parent)
