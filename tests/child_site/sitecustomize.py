"""Python runs this first in each process that a test starts. Collecting garbage is a third of importing torch."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
