"""A Snakemake logger plugin that sends each event to `pcaflow run` as one line of JSON."""

import json
import os
import sys
from logging import LogRecord

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent, logger_plugin_module_prefix
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from pcaflow.cli.driver import EVENT_PREFIX

PLUGIN_NAME = "pcaflow"


class LogHandler(LogHandlerBase):
    writes_to_stream = writes_to_file = needs_rulegraph = False  # Snakemake's default output is unchanged
    has_filter = has_formatter = True

    def emit(self, record: LogRecord) -> None:
        fields, event = vars(record), getattr(record, "event", None)
        if event in (LogEvent.JOB_INFO, LogEvent.GROUP_INFO):
            event_data = {"rule": fields.get("rule_name", "a group of jobs")}
        elif event == LogEvent.PROGRESS:
            event_data = {"done": fields["done"], "total": fields["total"]}
        elif event == LogEvent.ERROR:
            event_data = {"failure": record.getMessage()[:500]}
        else:
            return
        os.write(2, f"{EVENT_PREFIX}{json.dumps(event_data)}\n".encode())  # a single write, as jobs share stderr


def register_logger_plugin() -> str:
    """Register the plugin in this process only, and return its name for `--logger`."""
    LoggerPluginRegistry().register_plugin(logger_plugin_module_prefix + PLUGIN_NAME, sys.modules[__name__])
    return PLUGIN_NAME
