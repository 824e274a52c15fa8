"""`rimm keys`."""

from rimm_cli.help import Verb
from rimm_cli.rimmd_verbs import forward, help_of

app = Verb(help_of("keys"))
forward(app, "keys init", "keys show", "keys rotate")
