"""The one door through which runs are started, continued and cancelled, and threads are changed."""
