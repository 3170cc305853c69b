"""Sensors: one module per source, polled by a process that never imports torch."""
