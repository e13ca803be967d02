"""Run agents on cases, with no side effect, and score what they do."""

from ..features.evals import Case, Expect
from .files import load_cases
from .report import Attempt, CaseReport, Report, Score
from .runner import evaluate, evaluate_sync

__all__ = ["Attempt", "Case", "CaseReport", "Expect", "Report", "Score", "evaluate", "evaluate_sync", "load_cases"]
