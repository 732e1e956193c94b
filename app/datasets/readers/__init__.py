"""The child processes that parse users' files, so that no parser can crash a server or use up its memory.

- In the server, `pool.py` lends out the readers, and `process.py` controls one and enforces its limits.
- In the child, `__main__.py` sets the process up, and `handler.py` reads the files.
- `protocol.py` defines the messages between the two.
"""
