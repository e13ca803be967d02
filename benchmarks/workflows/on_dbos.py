import asyncio
import sys

from dbos import DBOS
from timing import report

url = sys.argv[1].replace("postgres://", "postgresql://")
DBOS(config={"name": "steps", "system_database_url": url, "log_level": "ERROR", "enable_otlp": False})


@DBOS.step()
async def add_one(number: int) -> int:
    return number + 1


@DBOS.workflow()
async def count_to(steps: int) -> int:
    total = 0
    for _ in range(steps):
        total = await add_one(total)
    return total


DBOS.launch()
asyncio.run(report(count_to))
DBOS.destroy()
