"""The child processes that parse users' files, so that no parser can crash a server or use up its memory."""
