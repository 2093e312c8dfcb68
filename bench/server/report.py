"""Results as JSON lines and as Markdown. Both files are up to date after every result."""

import json
import threading
import time
from pathlib import Path
from typing import Any


class Report:
    def __init__(self, folder: Path) -> None:
        self.has_failed = False
        self._lines, self._page = folder / "results.jsonl", folder / "results.md"
        self._lines.write_text("")
        self._tables: dict[str, list[dict[str, Any]]] = {}
        self._lock = threading.Lock()
        self._start = time.monotonic()

    def add(
        self, table: str, row: dict[str, Any], faults: list[str] | None = None, **details: Any
    ) -> None:
        """`faults` is for rows that check something. `details` go only to the JSON line."""
        if faults is not None:
            row = row | {"result": "FAILED: " + "; ".join(faults) if faults else "ok"}
        shown = {"table": table, "at_s": self._seconds(), **row}
        with self._lock:
            self.has_failed |= bool(faults)
            self._tables.setdefault(table, []).append(row)
            self._write(shown | details)
            self._page.write_text(self.markdown())
            print(json.dumps(shown), flush=True)

    def note(self, what: str, **details: Any) -> None:
        """Only a JSON line, for what would be lost if the run were cut short."""
        with self._lock:
            self._write({"note": what, "at_s": self._seconds(), **details})

    def markdown(self) -> str:
        lines = []
        for title, rows in self._tables.items():
            names = list(dict.fromkeys(name for row in rows for name in row))
            cells = [names, ["---"] * len(names), *([r.get(n, "") for n in names] for r in rows)]
            lines += [f"## {title}", "", *(f"| {' | '.join(map(_cell, c))} |" for c in cells), ""]
        return "\n".join(lines)

    def _seconds(self) -> int:
        return round(time.monotonic() - self._start)

    def _write(self, record: dict[str, Any]) -> None:
        with self._lines.open("a") as lines:
            print(json.dumps(record), file=lines)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return "<br>".join(map(_cell, value))
    text = f"{value:,}" if type(value) in (int, float) else str(value)
    return " ".join(text.replace("|", "\\|").split())
