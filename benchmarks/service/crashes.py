"""Kill the whole service at random moments in uploads, training and decisions, and check what is left.

python -m benchmarks.service.crashes [--kills 50] [--seed 0] [--database-url URL]
"""

import argparse
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.crashing import Customers
from tests.servers import Server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--database-url", help="of an empty PostgreSQL database; by default SQLite")
    options = parser.parse_args()
    moments = random.Random(options.seed)
    with TemporaryDirectory() as folder:
        server = Server(Path(folder), database_url=options.database_url)
        try:
            customers = Customers(server.start())
            for number in range(1, options.kills + 1):
                customers.crash(moments.uniform(0, 1))
                print(f"Killed {number} of {options.kills} times", end="\r", flush=True)
            customers.check()
        finally:
            server.kill()
    print(
        f"After {options.kills} kills, all that was acknowledged is there once: {len(customers.datasets):,} "
        f"datasets, {len(customers.models):,} models and {len(customers.decisions):,} decisions."
    )


if __name__ == "__main__":
    main()
