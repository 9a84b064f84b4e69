"""The options after `--`, as Snakemake's own parser reads them."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

# With any of these parsed options, Snakemake runs no job.
QUERY_OPTIONS = (
    *("dryrun", "touch", "lint", "print_compilation", "generate_unit_tests", "containerize", "archive", "unlock"),
    *("dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary", "list_rules", "list_target_rules"),
    *("list_changes", "list_input_changes", "list_params_changes", "list_untracked", "list_conda_envs"),
    *("cleanup_metadata", "cleanup_shadow", "conda_cleanup_envs", "conda_create_envs_only", "container_cleanup_images"),
    *("delete_all_output", "delete_temp_output"),
)


def is_query_only(arguments: list[str]) -> bool:
    """Return whether Snakemake, given `arguments`, lists or cleans up instead of building results."""
    if not arguments:
        return False
    from snakemake.cli import parse_args  # takes a second to import

    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            options = parse_args(arguments)[1]
    except SystemExit as exit_request:  # 0 for --help and --version
        return not exit_request.code
    except Exception:  # the run that follows reports it
        return False
    writes_report_only = (options.report or options.reporter) and not options.report_after_run
    is_simulated = options.executor in ("dryrun", "touch")
    return bool(writes_report_only or is_simulated or any(getattr(options, name, None) for name in QUERY_OPTIONS))
