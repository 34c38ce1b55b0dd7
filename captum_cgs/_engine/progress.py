"""A progress bar that leaves nothing behind."""

import threading

from tqdm.auto import tqdm


class ProgressBar(tqdm):
    """Even a disabled tqdm starts a thread for good, and its lock settles the start method of multiprocessing."""

    monitor_interval = 0


ProgressBar.set_lock(threading.RLock())
