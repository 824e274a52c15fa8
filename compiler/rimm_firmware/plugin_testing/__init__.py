"""`rimm plugin test`: cases on a made-up machine, fuzzing, and a check of the cost model."""
