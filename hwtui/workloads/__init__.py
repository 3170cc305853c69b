"""What to run: a catalogue that reads without torch, and plain-torch builders."""
