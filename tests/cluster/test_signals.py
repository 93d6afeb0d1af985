"""A signal ends a job as an interrupt, wherever it lands."""

import operator
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import duckdb
import pytest

from distgraph.cluster import signals
from distgraph.cluster.signals import stop_requests
from distgraph.errors import Stopped
from distgraph.store.sql import open_database


def fail_after(count, patient):
    with stop_requests(patient):
        try:
            for _ in range(count):
                signal.raise_signal(signal.SIGTERM)
        finally:
            raise ImportError("an extension could not load")


@pytest.mark.parametrize(("count", "patient"), [(1, False), (2, True)])
def test_an_interrupt_that_a_library_turns_into_an_error_is_still_one(count, patient):
    with pytest.raises(Stopped) as stop:
        fail_after(count, patient)
    assert (stop.value.signal, str(stop.value)) == (signal.SIGTERM, "")


@pytest.mark.parametrize(("count", "patient"), [(0, False), (0, True), (1, True)])
def test_an_error_that_no_interrupt_caused_keeps_its_traceback(count, patient):
    with pytest.raises(ImportError):
        fail_after(count, patient)


def test_an_interrupt_that_a_library_swallows_comes_again(monkeypatch):
    def swallow_twice():
        with stop_requests(patient=False):
            with suppress(Stopped):
                signal.raise_signal(signal.SIGTERM)
            with suppress(Stopped):
                time.sleep(20)
            time.sleep(20)
            pytest.fail("the job went on")

    monkeypatch.setattr(signals, "_SECONDS_TO_REMIND", 0.05)
    with pytest.raises(Stopped):
        swallow_twice()


def test_cleaning_up_after_an_interrupt_is_not_interrupted(monkeypatch):
    cleaned = []

    def clean_up_slowly():
        with stop_requests(patient=False):
            try:
                signal.raise_signal(signal.SIGTERM)
            finally:
                time.sleep(0.3)
                cleaned.append(True)

    monkeypatch.setattr(signals, "_SECONDS_TO_REMIND", 0.05)
    with pytest.raises(Stopped):
        clean_up_slowly()
    assert cleaned


def test_native_code_that_is_slow_to_stop_gets_no_reminder(monkeypatch):
    """A second interrupt would land in the first clean-up, and skip it."""
    entered, finished, reminders, returned = queue.SimpleQueue(), queue.SimpleQueue(), [], []

    def hold_the_interrupt_back():
        frame = entered.get()
        with suppress(Stopped):
            signal.getsignal(signal.SIGTERM)(signal.SIGTERM, frame)
        time.sleep(0.3)
        finished.put(len(reminders))

    def stay_in_native_code():
        with stop_requests(patient=False):
            calls = partial(entered.put, sys._getframe()), finished.get
            returned.extend(map(operator.call, calls))

    monkeypatch.setattr(signals, "_SECONDS_TO_REMIND", 0.05)
    monkeypatch.setattr(signal, "pthread_kill", lambda *given: reminders.append(given))
    threading.Thread(target=hold_the_interrupt_back).start()
    with pytest.raises(Stopped):
        stay_in_native_code()
    assert returned == [None, 0]


def test_a_signal_that_comes_too_late_to_be_heeded_still_ends_the_job():
    with pytest.raises(Stopped) as stop, stop_requests(patient=True):
        signal.raise_signal(signal.SIGTERM)
    assert stop.value.signal == signal.SIGTERM


def test_ctrl_c_while_a_database_opens_is_an_ordinary_interrupt(tmp_path, monkeypatch):
    def interrupted(*_):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr(duckdb.DuckDBPyConnection, "execute", interrupted)
    with pytest.raises(KeyboardInterrupt), open_database(tmp_path, 1):
        pass
