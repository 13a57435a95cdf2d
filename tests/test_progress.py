"""Long work says how far it is, also where there is no terminal to draw a bar on."""

import queue

from decodebench.support import progress


def test_long_work_reports_and_quick_work_does_not(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr(progress, "notice", lines.put)
    with progress.bar("quick", 2) as advance:
        advance(2)
    assert lines.empty()
    monkeypatch.setattr(progress, "REPORT_EVERY_S", 0.01)
    with progress.bar("slow", 240) as advance:
        advance(17)
        assert any("17" in line and "240" in line for line in (lines.get(timeout=60) for _ in range(1000)))
