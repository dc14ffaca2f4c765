"""datatrove's four MinHash stages, as it sets them by default: ``python THIS IN OUT WORKERS``."""

import sys
import tempfile

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(source: str, target: str, workers: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        signatures, buckets, dropped = (f"{work}/{name}" for name in ("sigs", "buckets", "dropped"))
        writer = JsonlWriter(target, compression=None)
        stages = [
            ([JsonlReader(source), minhash.MinhashDedupSignature(signatures)], workers),
            ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig.num_buckets),
            ([minhash.MinhashDedupCluster(buckets, dropped)], 1),
            ([JsonlReader(source), minhash.MinhashDedupFilter(dropped), writer], workers),
        ]
        for number, (pipeline, n_tasks) in enumerate(stages):
            # Forked workers do not import everything again.
            LocalPipelineExecutor(
                pipeline, n_tasks, min(workers, n_tasks), f"{work}/{number}", start_method="fork"
            ).run()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
