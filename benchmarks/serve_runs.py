"""Time `pipeline.run` of the version on the path, on one warm worker.

Each line of standard input is a config and an output directory, as JSON. The reply is a line with the seconds.
The imports resolve in the measured version, so their names must exist in the previous release too.
"""

import json
import sys
import time

if __name__ == "__main__":
    import pipeline
    from benchmarks.timing import local_client

    with local_client(1) as client:
        print(json.dumps(pipeline.__file__), flush=True)
        for line in sys.stdin:
            config, out = json.loads(line)
            start = time.perf_counter()
            pipeline.run(config, out, client=client, quiet=True, report=False)
            print(time.perf_counter() - start, flush=True)
