"""Nothing is guessed about the machine's memory, its cores, or how its waits end."""

import os
import threading
from concurrent.futures import Future

import joblib
import pytest

import polyproj as pp
from polyproj.core import chunks, memory


@pytest.mark.parametrize("answer", ["none", "indeterminate"])
def test_unknown_memory_refuses_nothing_but_a_container_s_limit(answer, monkeypatch, tmp_path):
    if answer == "none":
        monkeypatch.delattr(os, "sysconf", raising=False)
    else:
        monkeypatch.setattr(os, "sysconf", lambda name: -1, raising=False)
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [limit])
    memory.require_memory(2**40, "an array", "ask for less")
    limit.write_text(str(2**30))
    with pytest.raises(pp.InputError, match="ask for less"):
        memory.require_memory(2**31, "an array", "ask for less")


@pytest.mark.parametrize("n_jobs", [None, -1])
def test_a_cpu_quota_of_one_core_starts_no_threads(n_jobs, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(chunks, "_n_cores", chunks._n_cores.__wrapped__)
    monkeypatch.setattr(chunks, "_WORTH_THREADS_SECONDS", 0.0)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    workers = set()
    with chunks.thread_limit(n_jobs):
        chunks.run_chunks(lambda rows: workers.add(threading.current_thread()), 100, 10_000)
    assert workers == {threading.current_thread()}


@pytest.mark.parametrize(("n_jobs", "cost"), [(2, 10_000), (1, 10**9)], ids=["pool", "heavy row"])
def test_every_wait_for_a_thread_has_a_timeout(n_jobs, cost, monkeypatch):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread hands a heavy row to another")
    waiting, timeouts = threading.Event(), []
    wait, result = chunks.wait, Future.result

    def polled(futures, timeout=None):
        timeouts.append(timeout)
        waiting.set()
        return wait(futures, timeout)

    def finished_result(future):
        assert future.done()
        return result(future)

    def work(rows):
        if threading.current_thread() is not threading.main_thread():
            waiting.wait(10)

    monkeypatch.setattr(chunks, "wait", polled)
    monkeypatch.setattr(Future, "result", finished_result)
    monkeypatch.setattr(chunks, "_WORTH_THREADS_SECONDS", 0.0)
    with chunks.thread_limit(n_jobs):
        chunks.run_chunks(work, 8, cost)
    assert timeouts
    assert None not in timeouts
