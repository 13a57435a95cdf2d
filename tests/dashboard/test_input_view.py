"""The Cell page's view of what was decoded."""

from dashboard.views.cell import input_view
from decodebench.schema import ItemResult


def test_a_chat_is_shown_as_text(monkeypatch):
    shown = []
    monkeypatch.setattr(input_view, "write", shown.append)
    messages = [{"role": "system", "content": "<b>Be brief</b>"}, {"role": "user", "content": "Tea?"}]
    input_view.show(ItemResult(id="tea", messages=messages), None, None, [])
    assert "system: &lt;b&gt;Be brief&lt;/b&gt;&#10;user: Tea?" in shown[0]
