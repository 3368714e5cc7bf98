"""The screen as a program. `revl ui` starts it, with the stack that it has found."""

import gc
import json
import os
import sys

from revl.client.reports.text import safe
from revl.client.target import Target
from revl.core.errors import message_of
from revl.state.locations.location import Location
from revl.ui.app import StackApp

location, flags, overrides = json.loads(sys.argv[1])
gc.freeze()  # or each collection would walk all that Textual has loaded
app = StackApp(Target(Location(*location), tuple(flags), overrides))
app.run()
if app.error:
    print(f"error: {safe(message_of(app.error))}", file=sys.stderr, flush=True)
os._exit(1 if app.error else 0)  # without waiting for the threads that follow the stack
