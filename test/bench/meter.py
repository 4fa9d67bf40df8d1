"""Time, CPU and private memory of all processes that descend from this one, but the broker.

That takes in the whole PostgreSQL cluster and whatever a contender starts, and leaves out the
benchmark's own bookkeeping.
"""

import contextlib
import os
import threading
import time

import psutil

SAMPLE_SECONDS = 0.2


class Meter:
    """Measures its `with` block. Memory is in bytes, at its peak: in all, and in one process."""

    def __init__(self, broker_pid: int) -> None:
        self.seconds = 0.0
        self.cpu_seconds = 0.0
        self.peak_memory = 0
        self.peak_process_memory = 0
        self._broker_pid = broker_pid
        self._finished = threading.Event()
        self._sampler = threading.Thread(target=self._sample_memory)

    def __enter__(self) -> "Meter":
        self.cpu_seconds = -self._cpu_so_far()
        self._sampler.start()
        self.seconds = -time.monotonic()
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds += time.monotonic()
        self.cpu_seconds += self._cpu_so_far()
        self._finished.set()
        self._sampler.join()

    def _processes(self) -> list[psutil.Process]:
        return [p for p in psutil.Process().children(recursive=True) if p.pid != self._broker_pid]

    def _cpu_so_far(self) -> float:
        """A process's time passes to its parent when it ends, so count again if one just did."""
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                processes = self._processes()
                times = [process.cpu_times() for process in processes]
                total = sum(t.user + t.system + t.children_user + t.children_system for t in times)
                total += os.times().children_user + os.times().children_system
                if processes == self._processes():
                    return total

    def _sample_memory(self) -> None:
        while not self._finished.wait(SAMPLE_SECONDS):
            sizes = []
            for process in self._processes():
                with contextlib.suppress(psutil.NoSuchProcess):
                    memory = process.memory_info()
                    sizes.append(memory.rss - memory.shared)
            self.peak_memory = max(self.peak_memory, sum(sizes))
            self.peak_process_memory = max(self.peak_process_memory, *sizes)
