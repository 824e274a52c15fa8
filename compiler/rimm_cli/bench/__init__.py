"""What `rimm bench` measures, and how it shows the figures."""

from pathlib import Path

PACK = Path(__file__).with_name("bench.rimm")
