"""Pack one analysis as a Workflow Run RO-Crate, with a README, its config and the versions of its libraries."""

import io
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import yaml
from rocrate.model.contextentity import ContextEntity
from rocrate.rocrate import ROCrate

from pcaflow.bundle import LOCK_FILE, ROOT, SNAKEFILE
from pcaflow.pipeline.model import Model
from pcaflow.provenance.urls import strip_credentials
from pcaflow.report.downloads import MEDIA_TYPES
from pcaflow.report.readme import NO_LICENSE, README, format_archive_readme, format_title, list_source_urls
from pcaflow.storage.artifact_catalog import describe_artifacts
from pcaflow.storage.manifest import MANIFEST, Manifest

CRATE_VERSION = "1.3"
PROFILE_VERSION = "0.6"
PROFILES = {
    f"https://w3id.org/ro/wfrun/process/{PROFILE_VERSION}": "Process Run Crate",
    f"https://w3id.org/ro/wfrun/workflow/{PROFILE_VERSION}": "Workflow Run Crate",
}
_MEDIA_TYPES = MEDIA_TYPES | {
    ".html": "text/html",
    ".lock": "text/plain",
    ".md": "text/markdown",
    ".parquet": "application/vnd.apache.parquet",
    ".smk": "text/plain",
    ".txt": "text/plain",
    ".yaml": "application/yaml",
}


def write_crate(output_path: Path, directory: Path, manifest: Manifest, model: Model, disclosures: list[str]) -> None:
    """Write the artifacts in `directory` that `manifest` lists as a ZIP file."""
    crate, finished_at = ROCrate(version=CRATE_VERSION), manifest.run.finished_at
    crate.name = format_title(manifest)
    crate.description = f"A principal component analysis by pcaflow. {README} explains how to audit and rebuild it."
    crate.datePublished, crate.license = finished_at, manifest.settings.license or NO_LICENSE
    readme = _add_file(crate, format_archive_readme(manifest, model, disclosures), README, "how to use this archive")
    readme["about"] = crate.root_dataset
    results = [_add_file(crate, directory / MANIFEST, MANIFEST, "the checksum, origin and settings of every artifact")]
    for path, entry in describe_artifacts(manifest).items():
        results.append(_add_file(crate, directory / path, path, entry.meaning, sha256=manifest.artifacts[path].sha256))
    main_entity = _add_workflow(crate, manifest)
    inputs = {
        "config": [_add_file(crate, _format_config(manifest), "config.yaml", "the settings")],
        "source": _add_sources(crate, manifest),
    }
    for direction, files_by_name in {"input": inputs, "output": {"results": results}}.items():
        for name, files in files_by_name.items():
            parameter = crate.add_formal_parameter(name, "File", f"#parameter-{name}")
            parameter["multipleValues"] = len(files) > 1
            main_entity.append_to(direction, parameter)
            for file in files:
                file["exampleOfWork"] = parameter
    run_properties = {
        "name": f"The analysis {manifest.name}",
        "description": "One run of the workflow, from the source to the results.",
        "endTime": finished_at,
        "actionStatus": "http://schema.org/CompletedActionStatus",
    }
    run = crate.add_action(main_entity, "#run", [*inputs["source"], *inputs["config"]], results, run_properties)
    crate.root_dataset["mentions"] = [run]
    for url, name in PROFILES.items():
        properties = {"@type": ["CreativeWork", "Profile"], "name": name, "version": PROFILE_VERSION}
        crate.root_dataset.append_to("conformsTo", crate.add(ContextEntity(crate, url, properties)))
    crate.write_zip(output_path)


def _add_file(crate: ROCrate, content: Path | str, path: str, description: str, **properties: str) -> Any:
    media_type = _MEDIA_TYPES.get(PurePosixPath(path).suffix, "application/octet-stream")
    return crate.add_file(
        io.StringIO(content) if isinstance(content, str) else content,
        path,
        properties={"name": path, "description": description, "encodingFormat": media_type, **properties},
        record_size=True,
    )


def _add_workflow(crate: ROCrate, manifest: Manifest) -> Any:
    """Add the Snakefile with its rules, and the software that it requires."""
    version = manifest.versions["pcaflow"]
    main_entity = crate.add_workflow(
        SNAKEFILE,
        SNAKEFILE.relative_to(ROOT),
        properties={"name": "pcaflow", "version": version, "encodingFormat": "text/plain"},
        main=True,
        lang="snakemake",
        lang_version=manifest.versions["snakemake"],
    )
    main_entity["hasPart"] = [
        _add_file(crate, path, path.relative_to(ROOT).as_posix(), "Snakemake rules")
        for path in sorted(SNAKEFILE.parent.glob("rules/*.smk"))
    ]
    for name, text in _build_requirements(manifest).items():
        _add_file(crate, text, name, "the versions of the libraries")
    # pcaflow has no home page, so its URL is the section of the README that says how to obtain it.
    software = {"@type": "SoftwareApplication", "name": "pcaflow", "version": version, "url": f"{README}#install"}
    main_entity["softwareRequirements"] = crate.add(ContextEntity(crate, "#pcaflow", software))
    return main_entity


def _add_sources(crate: ROCrate, manifest: Manifest) -> list[Any]:
    """Describe the input files. An identifier that starts with # denotes a file that is not in the crate."""
    urls, entities = list(map(strip_credentials, list_source_urls(manifest))), []
    for key, file in (manifest.source.files | manifest.source.auxiliary_inputs).items():
        properties: dict[str, Any] = {"@type": "File", "name": file.name, "sha256": file.sha256}
        if urls and key in manifest.source.files:
            properties["url"] = urls
        entities.append(crate.add(ContextEntity(crate, f"#{quote(key, safe='')}", properties)))
    return entities


def _format_config(manifest: Manifest) -> str:
    """Return the settings as a config. `sha256` pins a single file, and is omitted for a glob, which rejects it."""
    settings = manifest.settings.to_json()
    if manifest.source.is_glob:
        del settings["sha256"]
    else:
        [settings["sha256"]] = (file.sha256 for file in manifest.source.files.values())
    return yaml.safe_dump({"analyses": {manifest.name: settings}}, sort_keys=False, allow_unicode=True)


def _build_requirements(manifest: Manifest) -> dict[str, str]:
    """Return requirements.txt by file name, and the lock file if it pins the same versions."""
    libraries = {name: v for name, v in manifest.versions.items() if name not in ("python", "pcaflow", "environment")}
    pins, lock = sorted(f"{name}=={version}" for name, version in libraries.items()), LOCK_FILE.read_text("utf-8")
    files = {"requirements.txt": "".join(f"{pin}\n" for pin in pins)}
    return files | {LOCK_FILE.name: lock} if set(pins) <= set(lock.split()) else files
