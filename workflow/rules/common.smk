# The input and params functions. `job` is a JobContext: the plan of an analysis, and the job's shard or batch.

from pcaflow.provenance.code import get_library_version
from pcaflow.settings.base import convert_to_json
from pcaflow.settings.steps import (
    RecommendationSettings,
    build_preprocessor_settings,
    build_read_options,
    build_refit_settings,
)

compute_cache_key = functions.compute_cache_key
declare_optional_outputs = functions.declare_optional_outputs
define_input = functions.define_input
define_param = functions.define_param
estimate_resources = functions.estimate_resources
estimate_threads = functions.estimate_threads
list_built_files = functions.list_built_files
list_index = functions.list_index
list_optional_outputs = functions.list_optional_outputs
match_sources = functions.match_sources
track_changes = functions.track_changes


# Conditions


def has_alignment(job):
    return job.settings.align is not None


def has_clusters(job):
    return job.settings.clusters is not None


def has_display_name_file(job):
    return isinstance(job.settings.display_names, str)


def has_metadata(job):
    return job.settings.metadata is not None


def has_preprocessing(job):
    return job.settings.needs_preprocessing


def has_sensitivity(job):
    return bool(job.settings.sensitivity)


def is_robust(job):
    return job.settings.robust


def runs_textbook_solver(job):
    return job.plan.runs_textbook_solver


def selects_by_cv(job):
    return job.settings.components == "cv"


def selects_by_rule(job):
    return job.settings.components in ("parallel", "cv")


def selects_by_parallel(job):
    return job.settings.components == "parallel"


def uses_oblimin(job):
    return job.settings.oblimin


def uses_varimax(job):
    return job.settings.varimax


# Inputs


def include_if(condition, paths):
    """An input that only some analyses need. Its rule runs only for those."""
    return define_input(lambda job: (paths(job) if callable(paths) else paths) if condition(job) else None)


def include_with_report(path):
    """An input that `report: false` omits, unless it exists and is up to date."""
    return include_if(lambda job: job.plan.report or path.removeprefix("<analysis>/") in job.plan.artifacts, path)


def expand_scans(pattern):
    """Return the input with one path for each job of `scan`: a shard group, or a shard that is in none."""

    def list_paths(job):
        groups = job.plan.shard_groups
        grouped_shards = {shard for shards in groups.values() for shard in shards}
        names = [*groups, *(shard for shard in job.shards if shard not in grouped_shards)]
        return {name: pattern.replace("{shard}", name) for name in names}

    return define_input(list_paths)


def expand_batches(pattern):
    return define_input(lambda job: {batch: pattern.replace("{batch}", batch) for batch in job.plan.batches})


# The inputs of `open_raw_rows`, besides `rows`, `reading` and `table`. Without them it samples the shards itself.
RAW_SAMPLE_INPUTS = {
    "raw_values": include_if(has_preprocessing, expand_batches("<analysis>/steps/raw_sample/{batch}.npy")),
    "raw_censoring": include_if(has_preprocessing, expand_batches("<analysis>/steps/raw_sample/{batch}.censoring.npy")),
    "raw_columns": include_if(has_preprocessing, expand_batches("<analysis>/steps/raw_sample/{batch}.parquet")),
}


def get_converted_shards(job):
    """The job's shards that `read` converts. The others are Parquet, and are read in place."""
    shards = {name: job.plan.shards[name] for name in job.shards}
    return {
        name: shard
        for name, shard in shards.items()
        if shard.needs_repacking or job.settings.needs_conversion(shard.format)
    }


def expand_converted_shards(job, pattern):
    return {name: job.plan.expand_shard_path(pattern, name) for name in get_converted_shards(job)}


@define_input
def list_source_files(job):
    return {name: shard.source_key for name, shard in get_converted_shards(job).items()}


@define_input
def list_row_files(job):
    source_keys = {name: job.plan.shards[name].source_key for name in job.shards}
    return source_keys | expand_converted_shards(job, "<analysis>/steps/read/{shard}.parquet")


@define_input
def list_read_metadata_files(job):
    return expand_converted_shards(job, "<analysis>/steps/read/{shard}.json")


@define_input
def list_artifacts(job):
    return {path: f"<analysis>/{path}" for path in job.plan.artifacts}


@define_input
def list_sources(job):
    """Every source file. Those of the index are the findings of the analyses that it lists."""
    return {key: key for key in job.plan.paths}


def get_optional_directory(wildcards):
    """A run must pass a rerun on to the rules that read the link. A listing would show every link as outdated."""
    path = functions.get_optional_paths()[wildcards.optional_file]
    return path if workflow_run.executor else ancient(path)


# Outputs


def add_to_report(path, subcategory):
    """An output that `snakemake --report` shows too."""
    return report(path, "../report/result.rst", "{analysis}", subcategory, labels={"name": Path(path).stem})


# Params


def get_setting(key):
    return define_param(lambda job: convert_to_json(getattr(job.settings, key)))


def get_plan_attribute(name):
    return define_param(lambda job: convert_to_json(getattr(job.plan, name)))


def get_partition_path(shard):
    """A Parquet file's path matters only if a directory such as state=TX labels its rows."""
    return shard.file_name if shard.format == "parquet" and "=" in shard.file_name else ""


@define_param
def get_job_shards(job):
    return job.shards


@define_param
def get_shard_splits(job):
    return {
        name: {
            "format": shard.format,
            "index": shard.index,
            "count": shard.shard_count,
            "file": get_partition_path(shard),
        }
        for name, shard in get_converted_shards(job).items()
    }


@define_param
def get_read_options(job):
    """By file format: the reading settings, and the column lists that affect how it is read."""
    formats = sorted({shard.format for shard in get_converted_shards(job).values()})
    return {file_format: build_read_options(job.settings, file_format).to_json() for file_format in formats}


@define_param
def get_row_layout(job):
    """The arguments for reading Parquet shards in place."""
    converted_shards = get_converted_shards(job)
    shards = {name: job.plan.shards[name] for name in job.shards if name not in converted_shards}
    in_place = {name: [shard.index, shard.shard_count, get_partition_path(shard)] for name, shard in shards.items()}
    return {"in_place": in_place, "decimal": job.settings.decimal}


@define_param
def has_several_shards(job):
    return job.plan.is_glob or len(job.plan.shards) > 1


@define_param
def get_shard_file_names(job):
    return {name: shard.file_name for name, shard in job.plan.shards.items()}


@define_param
def get_solved_components(job):
    """The same for every count up to ten, so that a change among those solves and compares nothing again."""
    components = job.settings.components
    return max(components, 10) if isinstance(components, int) else components


@define_param
def get_preprocessor_settings(job):
    return build_preprocessor_settings(job.settings).to_json()


@define_param
def get_refit_settings(job):
    return build_refit_settings(job.settings).to_json()


@define_param
def get_recommendation_settings(job):
    """The settings that a recommendation must be compatible with."""
    return RecommendationSettings.from_settings(job.settings).to_json()


@define_param
def get_county_label(job):
    """The label that `map` names, or whether to search for one."""
    setting = job.settings.map
    if isinstance(setting, bool):
        return setting
    return False if setting.county is None else setting.county


def get_scheduler_versions():
    """A job's conda environment has neither distribution."""
    return {name: get_library_version(name) for name in ("pcaflow", "snakemake")}


def get_cleaning_group(wildcards):
    """With preprocessing, the `measure` jobs run between `prepare` and `scale`, which then cannot share a group."""
    return "pca_clean" if workflow_run.plans[wildcards.analysis].settings.needs_preprocessing else "pca_fit"


def get_model_group(wildcards):
    settings = workflow_run.plans[wildcards.analysis].settings
    return None if settings.components in ("parallel", "cv") or settings.clusters else "pca_fit"
