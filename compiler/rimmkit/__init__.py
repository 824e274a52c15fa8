"""What the verbs of `rimm` do, as typed functions that a script can call."""
