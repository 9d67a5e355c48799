"""The one lock that guards every accumulator's counts, and the compiling of kernels.

With one lock there is no order in which to take them, so merges cannot deadlock. Large batches are
counted outside it. A fork waits for it, so a child never inherits half an update.
"""

import os
import threading

LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
