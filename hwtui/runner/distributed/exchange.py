"""A worker's side of the exchange between nodes, over the launcher's TCPStore."""

import contextlib
import threading
import time
from collections.abc import Callable
from datetime import timedelta

import torch.distributed as dist

from hwtui.runner.protocol import PULSE_S, Gather, Gathered, Launch, Message, Pulse

# The store refuses a value of more than 8 MB.
_CHUNK_BYTES = 4 * 2**20
_POLL_S = 0.05
# A node whose heartbeat has stood still for this long is gone.
_GONE_AFTER_S = 15.0


class Exchange:
    def __init__(self, launch: Launch, join_timeout_s: float) -> None:
        self._launch = launch
        self._join_deadline = time.monotonic() + join_timeout_s
        server = dist.TCPStore(
            launch.host,
            launch.port,
            is_master=launch.hosts_store,
            timeout=timedelta(seconds=join_timeout_s),
            wait_for_workers=False,
        )
        self._store = dist.PrefixStore(f"hwtui/{launch.attempt}", server)
        self._beats = {node: (0, time.monotonic()) for node in range(launch.nodes)}
        threading.Thread(target=self._keep_beating, daemon=True).start()

    def _keep_beating(self) -> None:
        with contextlib.suppress(RuntimeError):  # the store has gone, as the next gather will find
            while True:
                self._store.add(f"beat/{self._launch.node}", 1)
                time.sleep(PULSE_S)

    def gather(self, request: Gather, send: Callable[[Message], None]) -> Gathered:
        """Offers a payload and waits for every node's. One that has died or left gives None."""
        self._put(f"{request.key}/{self._launch.node}", request.payload)
        if request.leaving:
            self._store.set(f"left/{self._launch.node}", "")
        payloads: list[bytes | None] = []
        for node in range(self._launch.nodes):
            key = f"{request.key}/{node}"
            while not self._store.check([key]) and self._is_coming(node, request.leaving):
                send(Pulse(0))
                time.sleep(_POLL_S)
            payloads.append((self._get(key) if request.fetch else b"") if self._store.check([key]) else None)
        return Gathered(request.key, payloads)

    def _is_coming(self, node: int, leaving: bool) -> bool:
        if not leaving and self._store.check([f"left/{node}"]):
            return False
        beats, now = self._store.add(f"beat/{node}", 0), time.monotonic()
        if beats != self._beats[node][0]:
            self._beats[node] = beats, now
        return now < (self._beats[node][1] + _GONE_AFTER_S if beats else self._join_deadline)

    def _put(self, key: str, payload: bytes) -> None:
        starts = range(0, len(payload), _CHUNK_BYTES)
        for chunk, start in enumerate(starts):
            self._store.set(f"{key}/{chunk}", payload[start : start + _CHUNK_BYTES])  # type: ignore[arg-type]
        self._store.set(key, str(len(starts)))

    def _get(self, key: str) -> bytes:
        return b"".join(self._store.get(f"{key}/{chunk}") for chunk in range(int(self._store.get(key))))
