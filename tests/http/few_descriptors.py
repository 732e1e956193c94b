"""The `leafpath` command, run as after `ulimit -n 1024`."""

import resource

from app.cli import main

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    main()
