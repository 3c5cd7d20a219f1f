from boxsieve.cli import progress as module


def test_a_long_job_prints_lines_when_its_output_is_redirected(capsys, monkeypatch):
    monkeypatch.setattr(module, "_SECONDS_A_LINE", 0)
    for logged in (False, True):
        with module.progress("Training", 3, logged=logged) as advance:
            advance(2)
    assert capsys.readouterr().err == "Training: 2/3, 0:00 left\n"
