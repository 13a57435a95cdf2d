"""For tests that signal a child process."""

import signal


def heed_signals():
    """A shell starts a background job with SIGINT ignored, as nohup does with SIGHUP, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
