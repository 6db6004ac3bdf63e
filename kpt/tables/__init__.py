"""Tables as people save them: read in chunks, and written back with columns added."""

from kpt.tables.columns import find_column, find_text_columns
from kpt.tables.reading import open_table
from kpt.tables.table import Table, cell_text
from kpt.tables.writing import writing

__all__ = ["Table", "cell_text", "find_column", "find_text_columns", "open_table", "writing"]
