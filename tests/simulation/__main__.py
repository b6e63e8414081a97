import argparse
import gc
import logging
import sys
import traceback
from multiprocessing import Pool

from tqdm import tqdm

from tests.simulation.world import simulate


def failure_of(seed):
    try:
        simulate(seed)
    except Exception:
        return f"seed {seed}: {traceback.format_exc(limit=-2)}"
    return None


def main():
    parser = argparse.ArgumentParser(description="Run the sync simulation on many seeds.")
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    gc.freeze()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    failed = 0
    with Pool(arguments.processes) as pool:
        results = pool.imap_unordered(failure_of, seeds, chunksize=10)
        for failure in filter(None, tqdm(results, total=len(seeds), mininterval=1)):
            failed += 1
            print(failure, flush=True)
    print(f"{len(seeds) - failed} of {len(seeds)} seeds passed")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
