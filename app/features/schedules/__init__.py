"""Schedules: runs that start at a set time, or again and again."""

from .declared import Schedule
from .feature import Schedules

__all__ = ["Schedule", "Schedules"]
