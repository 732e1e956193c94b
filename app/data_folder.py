"""The data folder's files that the command-line clients look for. They import nothing heavier."""

from pathlib import Path

DEFAULT_DATA_DIR = Path("leafpath-data")
KEY_FILE = "admin.key"
ADDRESS_FILE = "server.url"
