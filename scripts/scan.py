"""Profile each shard, record its dropped rows, and compute the moments of the retained rows."""

from pcaflow.execution.job import Job
from pcaflow.inference.scan import ScanResult
from pcaflow.pipeline.cleaning import scan_shard
from pcaflow.settings.steps import ScanSettings
from pcaflow.storage.scans import save_scan, save_scan_group
from pcaflow.storage.shards import open_stored_shard


def run(job: Job) -> None:
    settings, shards = ScanSettings.from_params(job.params), job.params["shards"]
    output_paths = [job.get_output_path(name) for name in ("scan", "scan_moments", "ledger")]

    def scan_stored_shard(shard: str) -> ScanResult:
        return scan_shard(open_stored_shard(job, shard), settings, job.params["one_of_many"])

    if job.spec.wildcard_value in shards:
        save_scan(scan_stored_shard(shards[0]), *output_paths)
    else:
        save_scan_group(((shard, scan_stored_shard(shard)) for shard in shards), *output_paths)
