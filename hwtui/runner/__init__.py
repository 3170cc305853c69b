"""Runs a plan of workloads and records what happens."""
