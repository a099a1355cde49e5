"""Long calls show progress to someone who watches, and to nobody else."""

import io
import sys
import threading

import pytest

import genmatch
from genmatch_core import progress
from tests.samples import lalonde


class Stream(io.StringIO):
    def __init__(self, is_terminal=False):
        super().__init__()
        self.isatty = lambda: is_terminal


class Notebook(Stream):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def no_wait(monkeypatch):
    """Draw what would appear after the wait, however soon the call ends."""
    draw = progress._draw
    monkeypatch.setattr(progress, "_draw", lambda status, ended, _: draw(status, ended, False))


def written(monkeypatch, stream, function, *arguments, **options):
    monkeypatch.setattr(sys, "stderr", stream)
    function(*arguments, **options)
    return stream.getvalue()


def test_terminals_and_notebooks_see_progress_and_pipes_do_not(monkeypatch, no_wait):
    sample = lalonde()
    assert "Matching" in written(monkeypatch, Stream(is_terminal=True), genmatch.match, sample)
    in_notebook = written(monkeypatch, Notebook(), genmatch.search, sample, max_evaluations=70)
    assert "70 tried" in in_notebook
    assert "\x1b" not in in_notebook
    assert not written(monkeypatch, Stream(), genmatch.search, sample, max_evaluations=70)


def test_a_silenced_call_silences_those_within_it(monkeypatch, no_wait):
    sample = lalonde()

    def matches_inside(pairs):
        return genmatch.match(sample).n_treated

    options = {"max_evaluations": 2, "progress": False}
    assert not written(monkeypatch, Notebook(), genmatch.search, sample, matches_inside, **options)


def test_a_short_call_shows_nothing_and_leaves_no_thread(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_UNSEEN", 3600)
    before = set(threading.enumerate())
    assert not written(monkeypatch, Stream(is_terminal=True), genmatch.match, lalonde())
    assert set(threading.enumerate()) <= before


def test_a_warning_still_points_at_the_caller():
    with pytest.warns(genmatch.MatchingWarning) as caught:
        genmatch.match(lalonde(), caliper=0.01)
    assert caught[0].filename == __file__
