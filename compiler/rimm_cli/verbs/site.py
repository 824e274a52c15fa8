"""`rimm site`."""

from rimm_cli.help import Verb
from rimm_cli.rimmd_verbs import forward

app = Verb()
forward(app, "site")
