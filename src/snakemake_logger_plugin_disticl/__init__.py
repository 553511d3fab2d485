"""Pass Snakemake's error events on to `disticl run`, each as one marked line of JSON.

Snakemake finds a plugin by its package's name, and imports it in every run, so this stays light.
The lines go to stderr, since a file could not be written when a full disk is the error.
"""

import json
import sys
from logging import LogRecord

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

NAME = "disticl"
MARK = "disticl-event "


class LogHandler(LogHandlerBase):
    writes_to_stream = False  # or Snakemake would drop its own output, which the study's log keeps
    writes_to_file = False
    has_filter = True  # so that --quiet hides nothing from it
    has_formatter = True
    needs_rulegraph = False

    def emit(self, record: LogRecord) -> None:
        fields = vars(record)
        match fields.get("event"):
            case LogEvent.JOB_ERROR:
                event = {"failed": fields["rule_name"]}
            case LogEvent.GROUP_ERROR:
                event = {"failed": fields["job_error_info"][0]["rule_name"]}
            case LogEvent.ERROR:
                event = {"exception": fields.get("exception"), "message": record.getMessage()}
            case _:
                return
        sys.stderr.write(f"{MARK}{json.dumps(event)}\n")
