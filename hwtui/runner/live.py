"""One live session from start to saved file: sensors, devices, the plan and its rounds."""

import contextlib
import queue
import threading
import time
from datetime import datetime
from pathlib import Path

from hwtui.runner.controls import Controls
from hwtui.runner.destination import Destination
from hwtui.runner.inventory import unusable
from hwtui.runner.launchers import SpawnLauncher, launcher_for
from hwtui.runner.output_log import OutputLog
from hwtui.runner.plan import Round, make_plan, parse_devices, select_devices
from hwtui.runner.progress import seconds_left
from hwtui.runner.protocol import Probed
from hwtui.runner.recorder import Recorder
from hwtui.runner.sensor_feed import SensorFeed
from hwtui.runner.supervisor import Supervisor
from hwtui.session import store
from hwtui.session.errors import InputError
from hwtui.session.events import Noticed, Planned
from hwtui.session.record import Incident, Origin, Settings, new_session
from hwtui.session.wording import clock_time, counted
from hwtui.telemetry.cores import usable_cores
from hwtui.telemetry.sampler import Sampler
from hwtui.workloads.catalogue import Choice


class LiveRun:
    """`execute` blocks, so a worker thread calls it; every other method is for the threads that watch."""

    def __init__(
        self,
        origin: Origin,
        settings: Settings,
        choices: list[Choice],
        destination: Destination,
        own_output: OutputLog | None = None,
    ) -> None:
        self.session = new_session(
            origin, settings, datetime.now().astimezone().isoformat(timespec="seconds")
        )
        self.controls = Controls()
        self.destination = destination
        self.finished = threading.Event()
        # Bad usage that shows only once torch has listed the devices.
        self.error: InputError | None = None
        self._origin = time.monotonic()
        self._choices = choices
        self._own_output = own_output
        self._recorder = Recorder(self.session, destination, self.now)
        self._sensors = SensorFeed(self._recorder.record)
        self._rounds: list[Round] = []
        self._stopped_hot = False
        self._saving = threading.Lock()
        self.lock = self._recorder.lock

    def now(self) -> float:
        return (
            self.session.duration_s if self.finished.is_set() else round(time.monotonic() - self._origin, 5)
        )

    def seconds_left(self) -> float | None:
        """Hold the lock. None while there is no telling."""
        seconds = self.session.settings.seconds
        if self.session.origin == "watch":
            return None if seconds is None else max(seconds - self.now(), 0)
        return seconds_left(self._rounds, self.session, self.now()) if self._rounds else None

    def export(self) -> Path | None:
        with self._saving:  # or a snapshot could land on top of the finished session
            return self.destination.save(self._recorder.snapshot())

    def execute(self) -> None:
        sampler = Sampler(self._origin, self._sensors.receive)
        complete = False
        try:
            self._recorder.start()
            sampler.start()
            if self.session.origin == "watch":
                self._watch()
            else:
                self._measure()
            complete = True
        except InputError as error:
            self.error = error
        finally:  # even a bug of ours must not lose what was measured
            sampler.stop()
            try:
                with self._saving:
                    self._finish(complete)
            finally:
                self.finished.set()

    def _finish(self, complete: bool) -> None:
        if self.error is not None:
            self._recorder.stop()
            self.destination.remove_journal()
            return
        ending = self.controls.ending or ("complete" if complete else "unfinished")
        # Watching has no other end than being told to.
        self._recorder.close("complete" if self.session.origin == "watch" and complete else ending)
        if not self.destination.to_stdout and self.destination.save(store.encode(self.session)):
            self.destination.remove_journal()

    def _watch(self) -> None:
        self._wait_for_sensors()
        self._sensors.select(None, None)
        self._expect_gpus(sum(not device.is_cpu for device in self._sensors.sensed), "the driver shows")
        while not self.controls.ended() and self.seconds_left() != 0:
            self._nap(min(self.seconds_left() or 1, 1))

    def _measure(self) -> None:
        settings = self.session.settings
        preload = [module for choice in self._choices for module in choice.workload.preload]
        launcher = launcher_for(settings.isolation, preload, self.controls.ended, self._own_output)
        supervisor = Supervisor(launcher, self.controls, self._recorder.record, self.now, self._too_hot)
        try:
            probed = supervisor.probe()
            self._wait_for_sensors()
            if probed.error and settings.isolation == "process" and len(self._sensors.sensed) > 1:
                # A preloaded library may have touched the GPU, which forked children then cannot use.
                spawning = Supervisor(
                    SpawnLauncher(), self.controls, self._recorder.record, self.now, self._too_hot
                )
                if (retried := spawning.probe()).devices:
                    supervisor.close()
                    supervisor, probed = spawning, retried
            if self.controls.ended():
                return
            self._plan(probed)
            for round_ in self._rounds:
                if not self.controls.ended() and not self._stopped_hot:
                    supervisor.run(round_)
        finally:
            supervisor.close()

    def _plan(self, probed: Probed) -> None:
        settings, sensed = self.session.settings, self._sensors.sensed
        untested = unusable(self._sensors.machine, sensed, probed)
        why_none = f"{untested[0].detail} {untested[0].advice or ''}" if untested else "torch sees no GPU"
        devices = select_devices(settings.device, [device.id for device in probed.devices], why_none.strip())
        if not {"all", "cuda"} & set(parse_devices(settings.device)):
            untested = []  # the user left them out
        self._sensors.select(
            probed, [*devices, *(incident.device for incident in untested if incident.device)]
        )
        for incident in untested:
            self._recorder.record(Noticed(incident))
        self._expect_gpus(len(probed.devices), "torch can use")
        rounds = make_plan(self._choices, devices, settings, usable_cores(), self._origin)
        with self.lock:
            self._recorder.record(Planned([result for round_ in rounds for result in round_.results]))
            self._rounds = rounds

    def _expect_gpus(self, found: int, seen_by: str) -> None:
        expected = self.session.settings.expect_gpus
        if expected is not None and found < expected:
            incident = Incident(
                kind="device-lost",
                device=None,
                t_s=0.0,
                detail=f"Expected {counted(expected, 'GPU')}, but {seen_by} {found}.",
                advice="Compare `hwtui info` with lspci, and look in dmesg for a card that failed to start.",
            )
            self._recorder.record(Noticed(incident))

    def _too_hot(self) -> bool:
        limit = self.session.settings.stop_at_c
        if limit is None or self._stopped_hot:
            return self._stopped_hot
        with self.lock:
            for device in {result.device for result in self.session.results}:
                log = self.session.sensor_log(device)
                reading = log.columns.get("temp_c", [None])[-1] if log else None
                if reading is not None and reading >= limit:
                    detail = f"Stopped at {clock_time(self.now())}: {device} reached {reading:.0f} °C."
                    incident = Incident(kind="stopped-hot", device=device, t_s=self.now(), detail=detail)
                    self._recorder.record(Noticed(incident))
                    self._stopped_hot = True
        return self._stopped_hot

    def _wait_for_sensors(self) -> None:
        while not self.controls.ended() and not self._sensors.described.wait(0.1):
            pass

    def _nap(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self.controls.mailbox.get(timeout=seconds)
