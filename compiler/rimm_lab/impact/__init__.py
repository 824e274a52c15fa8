"""The experiment on what time in SMM costs the programs in a lab guest."""
