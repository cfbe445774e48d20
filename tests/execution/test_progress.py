from sdsearch.execution import progress


def test_a_long_scan_reports_to_a_log_with_an_estimate(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    for _ in progress.Progress(True).over(range(100), "Scan", 100, "points"):
        clock[0] += 4
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "Scan: 3 of 100 points, 6 min left"
    assert len(lines) == 33


def test_a_short_scan_is_silent(capsys):
    assert list(progress.Progress(True).over("ab", "Scan", 2, "points")) == ["a", "b"]
    assert not capsys.readouterr().err
