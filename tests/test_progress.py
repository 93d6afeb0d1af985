import sys
from itertools import count
from types import SimpleNamespace

import pytest
from numba import njit
from rich.console import Console

import distgraph.store.kernel_cache  # noqa: F401
from distgraph.reporting import console


def test_a_notebook_without_widgets_gets_lines(monkeypatch, capsys):
    monkeypatch.setattr(console, "Console", lambda: Console(force_jupyter=True))
    monkeypatch.setattr("rich.jupyter.display", lambda _, text: print(text))
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=count(0, 20).__next__))
    with console.console_progress() as progress:
        progress.advance("Epoch 1", 0, 100_000)
        progress.advance("Epoch 1", 25_000, 100_000)
    assert "25%   1,250 events/s" in capsys.readouterr().out


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_progress_shows_the_pace_and_the_time_left(monkeypatch, capsys, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=count(0, 20).__next__))
    with console.console_progress() as progress:
        progress.advance("Epoch 1", 0, 100_000)
        progress.advance("Epoch 1", 25_000, 100_000)
        progress.say("[bold]as typed[/bold] :smile:")
    shown = capsys.readouterr().out
    assert "25%   1,250 events/s   0:01:00 left" in shown
    assert ("━" in shown) == (terminal == "1")
    assert "[bold]as typed[/bold] :smile:" in shown


def test_compiling_is_named_once_and_does_not_count_against_the_pace(monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with console.console_progress() as progress:
        progress.advance("Epoch 1", 0, 100_000)
        clock.now = 100
        assert [njit(lambda: 1)(), njit(lambda: 2)()] == [1, 2]
        clock.now = 120
        progress.advance("Epoch 1", 25_000, 100_000)
    njit(lambda: 3)()
    shown = capsys.readouterr().out
    assert shown.count("Compiling") == 1
    assert "25%   1,250 events/s" in shown
