"""Timers on RocketMQ 4, in its own protocol.

Its only Python clients wrap a native library that was last released for Python in 2019.
"""
