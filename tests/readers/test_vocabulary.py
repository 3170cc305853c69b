import pytest


@pytest.mark.parametrize(
    ("name", "cell", "channel", "value"),
    [
        ("clocks.current.graphics [MHz]", "1410 MHz", "clock_mhz", 1410),
        ("clocks.gr", "1410", "clock_mhz", 1410),
        ("smClockMHz", "1410", "clock_mhz", 1410),
        ("gpu_freq_kHz", "1410000", "clock_mhz", 1410),
        ("Core clock (GHz)", "1.41", "clock_mhz", 1410),
        ("sclk", "1410000000", "clock_mhz", 1410),
        ("sm_clock", "1.41", "clock_mhz", 1410),
        ("DCGM_FI_DEV_SM_CLOCK", "1410", "clock_mhz", 1410),
        ("clocks.mem", "1215", "mem_clock_mhz", 1215),
        ("power.draw.instant [W]", "250.5 W", "power_w", 250.5),
        ("power_mW", "250500", "power_w", 250.5),
        ("Board Power Draw [W]", "250.5", "power_w", 250.5),
        ("power [W]", "0.25 kW", "power_w", 250),
        ("gpu_power", "250500", "power_w", 250.5),
        ("watts", "250", "power_w", 250),
        ("power_cap_w", "300", "power_limit_w", 300),
        ("GPU Temperature (°F)", "176", "temp_c", 80),
        ("temp_gpu", "80000", "temp_c", 80),
        ("temperature_edge", "55", "temp_c", 55),
        ("vram_temp", "70", "mem_temp_c", 70),
        ("temperature.gpu.tlimit", "-1", "temp_margin_c", -1),
        ("gpu_util%", "97", "util_pct", 97),
        ("GPU Load", "0.97", "util_pct", 97),
        ("gpu_busy_percent", "1", "util_pct", 1),
        ("memory_used_bytes", "2147483648", "mem_used_mib", 2048),
        ("gpu_memory_gb", "2", "mem_used_mib", 2048),
        ("total_energy_mJ", "5000", "energy_j", 5),
        ("pcie.link.width.current", "8", "pcie_width", 8),
        ("ecc.errors.uncorrected.volatile.total", "2", "ecc_uncorrected", 2),
        ("remapped_rows.pending", "Yes", "remap_pending", 1),
        ("power_violation_ms", "1500", "power_cap_s", 1.5),
    ],
)
def test_names_and_units(read, name, cell, channel, value):
    assert read(f"t_s,{name}\n0,{cell}\n").sensors[0].columns[channel] == [value]


@pytest.mark.parametrize(
    "name",
    [
        "cpu_temp",
        "cpu_util_pct",
        "load_avg",
        "system_power_w",
        "power.min_limit [W]",
        "clocks.applications.graphics [MHz]",
        "clocks.current.video [MHz]",
        "clocks_event_reasons.supported",
        "utilization.encoder [%]",
        "memory.free [MiB]",
        "memory_used_pct",
        "fan_rpm",
        "power_pct",
        "steps_per_s",
        "it/s",
        "latency_ms",
    ],
)
def test_near_misses_are_ignored(read, name):
    session = read(f"t_s,pcie_gen,{name}\n0,4,50\n")
    assert (session.sensors[0].columns, session.results) == ({"pcie_gen": [4]}, [])
    assert session.sources[0].ignored == [name]


def test_the_gpus_column_beats_one_that_may_be_the_hosts(read):
    assert read("mem_used_mb,gpu_mem_used_mb\n9000,100\n").sensors[0].columns == {"mem_used_mib": [100]}


def test_a_lesser_column_stands_in_for_one_without_readings(read):
    session = read("power.draw [W], power.draw.instant [W]\n[N/A], 70 W\n")
    assert session.sensors[0].columns == {"power_w": [70]}


def test_a_guessed_unit_is_noted(read):
    assert "power names no unit, and was read as mW." in read("t_s,power\n0,250000\n").sources[0].notes


def test_sentinels_and_garbage_are_missing_and_noted(read):
    session = read("t_s,temp_c\n0,60\n1,-1\n2,65535\n3,hot\n4,61\n")
    assert session.sensors[0].columns == {"temp_c": [60, None, None, None, 61]}
    notes = " ".join(session.sources[0].notes)
    assert "65535" in notes and '"hot"' in notes
