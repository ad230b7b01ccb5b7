"""The seconds that training itself takes."""

import time

import torch


class Stopwatch:
    """On a CPU it counts this thread's time, which other work on the machine does not add to."""

    def __init__(self, device: torch.device, seconds: float) -> None:
        self.device, self.seconds = device, seconds
        self.started: float | None = None

    def start(self) -> None:
        if self.started is None:
            self.started = self._now()

    def stop(self) -> None:
        if self.started is not None:
            self.seconds += self._now() - self.started
        self.started = None

    def _now(self) -> float:
        if self.device.type == "cpu":
            return time.thread_time()
        torch.cuda.synchronize(self.device)
        return time.perf_counter()
