"""Shows what is running, how far it is and how long it has left, from the jobs' records."""

import contextlib
import threading
import time
from collections import Counter
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from reconbench.errors import UserError
from reconbench.records import PARENT, Record, read_record
from reconbench.reporting.durations import duration

LOG_INTERVAL_SECONDS = 30  # between progress lines, where the output is not a terminal


class Monitor:
    def __init__(self, folder: Path, total: int, console: Console) -> None:
        self.folder, self.total, self.console = folder, total, console
        self.ended: dict[Path, Record] = {}
        self.running: dict[Path, Record] = {}
        self.started, self.done = time.monotonic(), 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def seconds_by_stage(self) -> Counter[str]:
        seconds: Counter[str] = Counter()
        for record in self.ended.values():
            seconds[record.start["stage"]] += (record.end or {}).get("seconds", 0)
        return seconds

    def unfinished(self) -> list[Record]:
        """The last attempt at each job that has not succeeded."""
        records = [*self.ended.values(), *self.running.values()]
        last = {each.start["key"]: each for each in sorted(records, key=lambda r: r.start["time"])}
        return [each for each in last.values() if (each.end or {}).get("status") != "FINISHED"]

    def _watch(self) -> None:
        logged = time.monotonic()
        with Live(console=self.console, auto_refresh=False, transient=True) as live:
            while not self._stopping.wait(0.5):
                with contextlib.suppress(OSError, UserError):  # another host may be writing it
                    self._read_records()
                if self.console.is_terminal:
                    live.update(self._display(), refresh=True)
                elif time.monotonic() - logged > LOG_INTERVAL_SECONDS:
                    logged = time.monotonic()
                    for record in self.running.values():
                        self.console.print(f"        {record.title}: {_status(record)}")
            self._read_records()

    def _read_records(self) -> None:
        for path in sorted(self.folder.glob("*.jsonl")):
            if path.name == PARENT or path in self.ended or not (record := read_record(path)):
                continue
            if not record.end:
                self.running[path] = record
                continue
            self.running.pop(path, None)
            self.ended[path] = record
            if (status := record.end["status"]) == "FINISHED":
                self.done += 1
                count = f"[{self.done}/{self.total}]"
                self.console.print(f"{count:7} {record.title} ({duration(record.end['seconds'])})")
            else:
                reason = record.end.get("error") if status == "KILLED" else None
                self.console.print(
                    f"        {record.title}: {reason or status.lower()}", style="red"
                )

    def _display(self) -> Group:
        table = Table.grid(padding=(0, 2))
        for record in self.running.values():
            bar = ProgressBar(1, record.progress()["share"], width=20)
            table.add_row(Text(record.title), bar, Text(_status(record), no_wrap=True))
        elapsed = duration(time.monotonic() - self.started)
        return Group(table, Text(f"{self.done} of {self.total} jobs done in {elapsed}", "dim"))


def _status(record: Record) -> str:
    state = record.progress()
    left = "" if state["seconds_left"] is None else f", {duration(state['seconds_left'])} left"
    return f"{state['share']:.0%}{left} ({state['note']})"
