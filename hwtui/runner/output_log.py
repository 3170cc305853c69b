"""Drains what a worker prints, and keeps a bounded part of it."""

import os
import threading

_KEPT_BYTES = 4096


class OutputLog:
    """Give `writer` to the worker and close it here. The start and the end of the output are kept."""

    def __init__(self) -> None:
        reader, self.writer = os.pipe()
        self._lock = threading.Lock()
        self._head = self._tail = b""
        self._total = 0
        self._thread = threading.Thread(target=self._drain, args=(reader,), daemon=True)
        self._thread.start()

    def _drain(self, reader: int) -> None:
        while chunk := os.read(reader, 2**16):
            with self._lock:
                self._total += len(chunk)
                room = _KEPT_BYTES - len(self._head)
                self._head += chunk[:room]
                self._tail = (self._tail + chunk[room:])[-_KEPT_BYTES:]
        os.close(reader)

    def wait_closed(self) -> None:
        self._thread.join(0.2)

    def take(self) -> str:
        """What was printed since the last call."""
        with self._lock:
            left_out = self._total - len(self._head) - len(self._tail)
            gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
            text = (self._head + gap + self._tail).decode(errors="replace")
            self._head = self._tail = b""
            self._total = 0
        return text
