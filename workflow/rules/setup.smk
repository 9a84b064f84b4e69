# Plan the analyses, and set the paths, wildcards and handlers that every rule shares.

import sys
from importlib.util import find_spec
from pathlib import Path

if not getattr(find_spec("pcaflow"), "origin", None):  # a clone in which the package is not installed
    sys.path.append(str(Path(str(workflow.current_basedir)).parents[1] / "src"))

from pcaflow.bundle import CONDA_ENVIRONMENT
from pcaflow.execution.rule_functions import RuleFunctions, join_alternatives, run_script
from pcaflow.execution.workflow_run import ACTIVE_RUNS_VARIABLE, WorkflowRun

workflow_run = WorkflowRun(workflow, config)
functions = RuleFunctions(workflow_run)

RESULTS = workflow_run.results_directory
ENVIRONMENT = "../../envs/pcaflow.yaml"
if "{" in str(CONDA_ENVIRONMENT):  # an installation path such as {x} must not be read as a wildcard
    ENVIRONMENT = str(CONDA_ENVIRONMENT).replace("{", "{{").replace("}", "}}")

SHARD_GROUP = r"_group-\d+"
ONE_BATCH = functions.get_path_variables(lambda plan: len(plan.batches) == 1)
SEVERAL_BATCHES = functions.get_path_variables(lambda plan: len(plan.batches) > 1)


# <analysis> is results/{analysis}, and <state> is results/.pcaflow/{analysis}.
pathvars:
    **functions.get_path_variables(),


wildcard_constraints:
    shard=r"(?!_)[\w.-]+",
    batch=r"[\w-]+",
    variant=r"[\w-]+",
    rotation="varimax|oblimin",


envvars:
    ACTIVE_RUNS_VARIABLE,


onstart:
    workflow_run.handle_start()


onsuccess:
    workflow_run.handle_success()


onerror:
    workflow_run.handle_error()
