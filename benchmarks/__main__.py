"""`python -m benchmarks [GROUP...]` prints a table of ratios. It fails if a peer's answers differ."""

import os
import sys

# Before numpy loads: use one core, and the BLAS kernels for this processor.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


def main(group_names):
    from benchmarks import (
        beliefs,
        conjectures,
        data,
        deciding,
        learning,
        networks,
        prediction,
        previous,
        published,
        user_studies,
    )
    from benchmarks.timing import format_seconds, local_client

    groups = {
        "networks": networks.benchmark_networks,
        "criteria": beliefs.benchmark_criteria,
        "dempster": beliefs.benchmark_dempster,
        "elimination": published.benchmark_elimination,
        "separation": published.benchmark_separation,
        "asking": published.benchmark_ask,
        "predict": prediction.benchmark_predict,
        "data": data.benchmark_data,
        "learning": learning.benchmark_learning,
        "conjectures": conjectures.benchmark_conjectures,
        "decide": deciding.benchmark_decide,
        "own-studies": user_studies.benchmark_user_studies,
        "previous": previous.benchmark_previous_release,
    }
    if not set(group_names) <= set(groups):
        sys.exit(f"choose from {', '.join(groups)}")
    print("| work | against | per | product | peer | ratio | target |\n" + "| --- " * 7 + "|")
    with local_client(1) as client:
        for row in (row for name in group_names or groups for row in groups[name](client)):
            ratio = row.peer_seconds / row.seconds
            target = f"{row.target:.3g}× {'MISSED' if ratio < row.target else 'met'}" if row.target else ""
            cells = (
                row.work,
                row.peer,
                row.unit,
                format_seconds(row.seconds),
                format_seconds(row.peer_seconds),
                f"{float(f'{ratio:.3g}'):,g}×",
                target,
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
