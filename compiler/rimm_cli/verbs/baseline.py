"""`rimm baseline`."""

from rimm_cli.help import Verb
from rimm_cli.rimmd_verbs import forward, help_of

app = Verb(help_of("baseline"))
forward(app, *(f"baseline {name}" for name in ("show", "accept", "export", "import", "init")))
