"""Works out one expression on a machine, with no Check and no judge: what `rimm eval` does."""
