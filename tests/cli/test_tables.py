import sys

from boxsieve.cli.tables import print_table

HEADERS, ROWS = ["", "false positives", "AP"], [["猫", 1, 2.5], ["a\x1b", 1234, "-"]]


def test_columns_line_up_by_their_width_on_the_screen(capsys):
    print_table(HEADERS, ROWS)
    assert capsys.readouterr().out.splitlines() == [
        "       false positives   AP",
        "─" * 27,
        "猫                   1  2.5",
        "a\\x1b             1234    -",
    ]


def test_headers_wrap_on_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "24")
    print_table(HEADERS, ROWS)
    lines = [line.rstrip() for line in capsys.readouterr().out.splitlines()]
    assert lines[:3] == ["           false", "       positives   AP", "─" * 21]
