"""What AG-UI and the AI SDK share. Their clients name a thread, and send its whole history each time.

A `body` is read into a `turn`, `answering` finds or starts the run for that, and a `translator` retells its events.
"""
