"""Sessions against each other: two as a pair, more as a fleet."""
