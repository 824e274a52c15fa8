"""`rimm node`."""

from rimm_cli.help import Verb
from rimm_cli.rimmd_verbs import forward, help_of

app = Verb(help_of("node"))
forward(app, "node add", "node list", "node remove", "node enrol")
