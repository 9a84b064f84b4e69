"""The argument of a script: the inputs, params and outputs that its rule declares, and no others."""

import logging
import os
import shutil
import sys
from collections.abc import Callable, Collection, Mapping
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pcaflow.bundle import ROOT
from pcaflow.execution.job_graph import JobGraph, JobSpec
from pcaflow.provenance.files import to_json
from pcaflow.settings.variants import VariantStatus
from pcaflow.storage.files import InputFiles, UndeclaredFileError


def load_script(script: str) -> ModuleType:
    if script not in sys.modules:
        module_spec = spec_from_file_location(Path(script).stem, ROOT / script)
        assert module_spec and module_spec.loader
        module = module_from_spec(module_spec)
        module_spec.loader.exec_module(module)
        sys.modules[script] = module
    return sys.modules[script]


def link_or_copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, destination)
    except OSError:  # not every file system has hard links
        shutil.copyfile(source, destination)


class Job(InputFiles):
    """A running job. The audit replays jobs through this class too.

    It writes under `temporary_directory`, and calls `verify_input` before it first reads a file. `absent_inputs` are
    the optional outputs that upstream jobs did not write, so that a user's file at such a path is never read.
    """

    def __init__(
        self,
        directory: Path,
        spec: JobSpec,
        graph: JobGraph,
        source_paths: Mapping[str, str],
        temporary_directory: Path,
        verify_input: Callable[[str], None],
        absent_inputs: Collection[str] = (),
    ) -> None:
        super().__init__(directory, spec.inputs, source_paths, spec.params)
        self.spec, self.graph, self.temporary_directory = spec, graph, temporary_directory
        self._verify_input, self._absent_inputs = verify_input, absent_inputs
        self.read_paths: set[str] = set()
        self.used_input_names: set[str] = set()
        self.written_paths: set[str] = set()
        self.published_paths: dict[str, str] = {}  # output → the input that it links to
        self.log = logging.getLogger("pcaflow").info

    def run(self) -> None:
        script = load_script(self.spec.script)
        if not self.spec.is_variant:
            script.run(self)
            return
        is_first = "status" in self.params
        status = VariantStatus(**(self.params["status"] if is_first else self.load_input("status")))
        if (status := status.run_step(lambda: script.run(self))).failure:
            self.written_paths.clear()
        self.save_output("status", status)

    def get_relative_path(self, name: str, partition: str = "") -> str:
        self.used_input_names.add(name)
        return super().get_relative_path(name, partition)

    def has_input(self, name: str, partition: str = "") -> bool:
        return super().has_input(name, partition) and self.get_relative_path(name, partition) not in self._absent_inputs

    def get_input_path(self, name: str, partition: str = "") -> Path:
        relative_path = self.get_relative_path(name, partition)
        if relative_path not in self.read_paths:
            self._verify_input(relative_path)
            self.read_paths.add(relative_path)
        return self.resolve_path(relative_path)

    def get_output_path(self, name: str, shard: str = "") -> Path:
        """Return the temporary path of output `name`. It is moved to its declared path when the script succeeds.

        For a `shard` in a shard group, the declared path is a directory with one file for each shard.
        """
        if name not in self.spec.outputs:
            raise UndeclaredFileError(f"the rule declares no output {name!r}")
        path = self.spec.outputs[name]
        is_group_member = shard not in ("", self.spec.wildcard_value)
        return self.reserve_output(f"{path}/{shard}{Path(path).suffix}" if is_group_member else path)

    def reserve_output(self, relative_path: str) -> Path:
        self.written_paths.add(relative_path)
        path = self.temporary_directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def save_output(self, name: str, content: Any, shard: str = "") -> None:
        """Write an array or a JSON value to output `name`, by its suffix."""
        path = self.get_output_path(name, shard)
        if path.suffix == ".npy":
            np.save(path, np.ascontiguousarray(content), allow_pickle=False)
        else:
            path.write_text(to_json(content) + "\n", encoding="utf-8")

    def link_output(self, output_name: str, input_name: str) -> None:
        """Link each batch's file of `input_name` to `output_name`: one file for one batch, else a directory."""
        batches, output_path = self.list_partitions(input_name), self.spec.outputs[output_name]
        for batch in batches:
            input_path = self.get_input_path(input_name, batch)
            relative_path = output_path if len(batches) == 1 else f"{output_path}/{input_path.name}"
            link_or_copy(input_path, self.reserve_output(relative_path))
            self.published_paths[relative_path] = self.get_relative_path(input_name, batch)
