"""CSV with named columns, as programs and spreadsheets save it."""

from boxsieve.formats.table.cells import spreadsheet_text
from boxsieve.formats.table.read import read_csv
from boxsieve.formats.table.write import write_csv, write_table

__all__ = ["read_csv", "spreadsheet_text", "write_csv", "write_table"]
