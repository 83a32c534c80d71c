"""Tables of numbers, in memory and in files. pandas is imported only to read or write one."""

from treelevel.tables.arrays import as_matrix, as_numbers, find_columns, require_finite
from treelevel.tables.table import Table, is_table, read_table, write_table

__all__ = [
    "Table",
    "as_matrix",
    "as_numbers",
    "find_columns",
    "is_table",
    "read_table",
    "require_finite",
    "write_table",
]
