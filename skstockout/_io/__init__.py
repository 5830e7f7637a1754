"""Conversion of a user's table to a panel of arrays, and of a result grid back to that table."""

from .columns import Columns
from .complete import complete_calendar
from .read import read_table
from .reshape import to_long
from .schema import Schema
from .table import Table

__all__ = ["Columns", "Schema", "Table", "complete_calendar", "read_table", "to_long"]
