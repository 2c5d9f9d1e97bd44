"""Each handler imports this first, for its effect on the imports that follow."""

import gc
import os

# Starting makes many objects and next to no garbage, and the collector would go through them again and again.
gc.set_threshold(200_000)
# The layer has none, and pydantic would read every package's metadata to find that out.
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
