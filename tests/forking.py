"""Run the CLI in a process forked from a server with the libraries preloaded, which saves seconds of imports."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "pipeline.cli",
        "pipeline.execution.execute",
        "pipeline.report.page",
        "numba.np.arraymath",
        "pandas",
        "pyarrow.dataset",
    ]
)


def _run_main(argv, directory, environment, output_paths):
    from pipeline.cli import main

    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(output_paths, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = argv
    main()


def run_forked(argv, timeout, cwd=None):
    """Run the CLI like `subprocess.run` with captured text output. Exit handlers do not run."""
    with tempfile.TemporaryDirectory() as scratch:
        output_paths = [Path(scratch, name) for name in ("out", "err")]
        process = _CONTEXT.Process(target=_run_main, args=(argv, cwd or os.getcwd(), dict(os.environ), output_paths))
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(argv, timeout)
        return subprocess.CompletedProcess(argv, process.exitcode, *(path.read_text("utf-8") for path in output_paths))
