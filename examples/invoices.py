"""Turns an invoice (a PDF, a scan, a spreadsheet or text) into validated data.

python examples/invoices.py invoice.pdf
treadle serve examples/invoices.py
"""

import sys
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from treadle import Agent, Message


class Line(BaseModel):
    description: str
    amount: Decimal


class Invoice(BaseModel):
    vendor: str
    issued: date
    currency: str = Field(pattern="^[A-Z]{3}$", description="An ISO 4217 code.")
    lines: list[Line] = Field(description="Every charge, with tax and discounts as lines of their own.")
    total: Decimal

    @model_validator(mode="after")
    def lines_add_up(self) -> Self:
        """The model is shown this error, and tries again."""
        if (added := sum(line.amount for line in self.lines)) != self.total:
            raise ValueError(f"the lines add up to {added}, but the total is {self.total}")
        return self


extractor = Agent(
    name="invoices",
    description="Reads an invoice, and answers with its data.",
    instructions="Extract the invoice that you are given. Copy its figures exactly.",
    response_type=Invoice,
)

if __name__ == "__main__":
    for path in sys.argv[1:]:
        message = Message(role="user", content="Extract this invoice.")
        message.add_attachment(Path(path))
        result = extractor.run_sync(message)
        if result.structured_data is None:
            sys.exit(f"{path}: {result.run.error.message if result.run.error else result.content}")
        print(result.structured_data.model_dump_json(indent=2))
