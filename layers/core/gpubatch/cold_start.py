"""Each handler imports this first, for its effect on the imports that follow."""

import gc
import os

from gpubatch.packed import use_pack

# Starting makes many objects and next to no garbage, and the collector would go through them again and again.
gc.set_threshold(200_000)
use_pack(os.path.dirname(os.path.dirname(__file__)))

from gpubatch.aws.tls import read_roots_ahead  # noqa: E402

read_roots_ahead()
