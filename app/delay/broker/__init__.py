"""Timers that wait in a message broker. Nothing here knows which one."""
