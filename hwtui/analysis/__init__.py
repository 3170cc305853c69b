"""Statistics and judgement of a session. No I/O and no clock."""
