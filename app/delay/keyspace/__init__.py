"""Timers as Redis keys that expire, heard of through Redis's notifications."""
