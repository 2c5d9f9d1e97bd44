"""Each handler imports this first, for its effect on the imports that follow.

Starting makes many objects and next to no garbage, and the collector would go through them again and again.
"""

import gc

gc.set_threshold(200_000)
