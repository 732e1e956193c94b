"""The names in the data folder. They are apart from `settings` so that the CLI's clients import little."""

from pathlib import Path

DEFAULT_DATA_DIR = Path("leafpath-data")
KEY_FILE = "admin.key"
ADDRESS_FILE = "server.url"
