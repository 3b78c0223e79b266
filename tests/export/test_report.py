from datetime import date
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

import pa_tui
from pa_tui.cli import app
from pa_tui.errors import ResultError
from pa_tui.export import find_runs, write_report
from pa_tui.results import edit_notes
from tests.support.scenes import write_point

NAME, NOTE = "<img src=x onerror=alert(1)>&amp;\"'.h5", "</p><script>alert(2)</script><!--"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    settings = {"method": "ubp", "metrics.self_check": 0}
    kept = pa_tui.process(write_point(home / NAME), home / "results", settings)
    pa_tui.process(home / NAME, home / "results", settings | {"signal.speed_of_sound": 1490})
    with edit_notes(kept.path.parent) as notes:
        notes.update({"note": NOTE, "keeper": kept.path.name})
    pa_tui.process(write_point(home / "other.h5"), home / "results", settings | {"signal.polarity": -1})
    return home / "results"


def test_names_and_notes_stay_text_and_nothing_is_fetched(results, tmp_path):
    assert CliRunner().invoke(app, ["report", str(results), "--out", str(tmp_path / "day.html")]).exit_code == 0
    page = Page(tmp_path / "day.html")
    assert all(text in page.text for text in (NAME, NOTE, "other.h5", "keeper", "signal.polarity = -1"))
    assert "run-002" not in page.text and "script" not in dict(page.tags)
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    assert len(links) == 2 and all(link.startswith("data:image/jpeg;") for link in links)


def test_keeps_to_a_day_or_the_keepers_and_replaces_only_a_report(results, tmp_path):
    runs, out = find_runs(results), tmp_path / "report.html"
    assert write_report(runs, out, keepers=True) == 1 and write_report(runs, out) == 2
    with pytest.raises(ResultError, match="no scans of 2001-01-01"):
        write_report(runs, out, day=date(2001, 1, 1))
    out.write_text("mine")
    with pytest.raises(ResultError, match="not a pa-tui report"):
        write_report(runs, out)
    assert out.read_text() == "mine"


def test_export_keeps_to_the_keepers(results, tmp_path):
    CliRunner().invoke(app, ["export", str(results), "--keepers", "--format", "png", "--out", str(tmp_path)])
    assert [path.name.endswith("run-001-ubp") and "img" in path.name for path in tmp_path.iterdir()] == [True]
