"""Write the README of an archive and of a saved model."""

import shlex

from pcaflow.errors import format_count, format_list
from pcaflow.pipeline.model import Model
from pcaflow.provenance.urls import get_url_variable, is_url, strip_credentials
from pcaflow.report.markdown import escape_markdown, format_bullets, format_code_block
from pcaflow.storage.manifest import REPORT, Manifest

README = "README.md"
NO_LICENSE = "No licence was stated for these data and results. Ask their author."
SOURCE_DIRECTORY = "source"  # where the commands expect the files of a glob
_AUXILIARY_DESCRIPTIONS = {
    "metadata": "the table of sample metadata",
    "align": "the eigenvectors of the model that set the components' signs",
    "display_names": "the table of display names",
}
_MAIN_FILES = {
    REPORT: "the report, which opens offline in a browser",
    "methods.md": "the methods, with references",
    "variance.csv": "the explained variance",
    "eigenvectors.csv": "the principal axes",
    "scores.parquet": "the scores",
}


def format_title(manifest: Manifest) -> str:
    return f"{manifest.settings.title or manifest.name}{' (synthetic data)' if manifest.settings.synthetic else ''}"


def list_source_urls(manifest: Manifest) -> list[str]:
    location = manifest.source.location
    return [url for url in (location if isinstance(location, list) else [location]) if is_url(url)]


def format_archive_readme(manifest: Manifest, model: Model, disclosures: list[str]) -> str:
    sections = {
        f"# {escape_markdown(format_title(manifest))}": _format_overview(manifest, model),
        "## Get the source": _format_source(manifest),
        "## Install": _format_installation(manifest),
        "## Audit and rebuild": _format_commands(manifest),
        "## What this archive discloses": format_bullets(disclosures),
        "## Licence": escape_markdown(manifest.settings.license or NO_LICENSE) + "\n",
    }
    return "\n".join(f"{heading}\n\n{body}" for heading, body in sections.items())


def format_model_readme(disclosures: list[str]) -> str:
    return (
        "# A saved PCA model\n\n`pcaflow.load` and `pcaflow apply` read this directory.\n\n"
        f"## What this model discloses\n\n{format_bullets(disclosures)}"
    )


def _format_overview(manifest: Manifest, model: Model) -> str:
    variables, description = model.scaling.variables, manifest.settings.description
    summary = (
        f"A principal component analysis of {format_count(model.row_count, 'row')} and"
        f" {format_count(len(variables), 'variable')} ({format_list(variables, 20)}), by pcaflow"
        f" {manifest.versions['pcaflow']} on {manifest.run.finished_at[:10]}. It retains"
        f" {format_count(model.component_count, 'component')}, with"
        f" {model.eigenvalues.sum() / model.total_variance:.1%} of the variance."
    )
    files = {
        path: meaning
        for path, meaning in _MAIN_FILES.items()
        if any(artifact.partition("/")[0] == path for artifact in manifest.artifacts)
    } | {
        "steps/": "the intermediate artifacts",
        "manifest.json": "the settings, the versions, and the SHA-256 of the source and of every artifact",
        "config.yaml": "the settings, as a config",
        "workflow/": "the Snakemake rules that ran, for reference",
        "ro-crate-metadata.json": "a description of every file, as a Workflow Run RO-Crate",
    }
    paragraphs = [escape_markdown(text) + "\n" for text in (description, summary) if text]
    table = "".join(f"| `{path}` | {meaning} |\n" for path, meaning in files.items())
    return "\n".join([*paragraphs, f"| File | Contents |\n|---|---|\n{table}"])


def _format_source(manifest: Manifest) -> str:
    source, urls = manifest.source, list_source_urls(manifest)
    if urls:
        origin = f"It was downloaded from {escape_markdown(' or '.join(map(strip_credentials, urls)))}"
        if any(map(get_url_variable, urls)):
            origin += " (with credentials or a query, which are not recorded)"
    elif str(source.location).startswith("example:"):
        origin = f"`pcaflow run {source.location} --no-report` generates it under `results/_sources/`"
    else:
        origin = "It was read from the author's disk, so ask the author for it, or see the paper's data statement"
    paths = _get_input_paths(manifest)
    files = source.files | source.auxiliary_inputs
    auxiliary_text = "".join(
        f" Ask the author for {escape_markdown(file.name)}, {_AUXILIARY_DESCRIPTIONS.get(key, 'another input')}."
        for key, file in source.auxiliary_inputs.items()
    )
    checksums = format_code_block((f"{file.sha256}  {paths[key]}" for key, file in files.items()), "text")
    return (
        f"The source is not in this archive. {origin}.{auxiliary_text}\n\n"
        "Save the input beside `ro-crate.zip` as listed here. Each line starts with the file's SHA-256, which the"
        f" commands below check.\n\n{checksums}"
    )


def _get_input_paths(manifest: Manifest) -> dict[str, str]:
    """Return the path at which the commands expect each input, by key."""
    source = manifest.source
    prefix = f"{SOURCE_DIRECTORY}/" if source.is_glob else ""
    paths = {key: prefix + file.name for key, file in source.files.items()}
    for key, file in source.auxiliary_inputs.items():
        paths[key] = f"{key}/{file.name}" if file.name in paths.values() else file.name
    return paths


def _format_installation(manifest: Manifest) -> str:
    version, python_version = manifest.versions["pcaflow"], str(manifest.versions["python"])
    wheel = f"./pcaflow-{version}-py3-none-any.whl"
    commands = [
        f"python{python_version.rpartition('.')[0]} -m venv pcaflow-env",
        ". pcaflow-env/bin/activate",
        "python -m zipfile --extract ro-crate.zip unpacked",
        "pip install --constraint unpacked/requirements.txt "
        + shlex.quote(wheel + ("[counts]" if manifest.settings.transform == "vst" else "")),
    ]
    return (
        f"The analysis ran on Python {python_version}, with the library versions in `requirements.txt`. pcaflow is not"
        f" on PyPI, so do not install it by name. Get the wheel of version {version} from the author, or build it"
        " with `pip wheel --no-deps .` in pcaflow's source tree, and save it beside `ro-crate.zip`. Then, in that"
        f" directory:\n\n{format_code_block(commands, 'sh')}"
    )


def _format_commands(manifest: Manifest) -> str:
    paths, source = _get_input_paths(manifest), manifest.source
    source_path = SOURCE_DIRECTORY if source.is_glob else paths[next(iter(source.files))]
    options = [("--source", source_path), *(("--input", paths[key]) for key in source.auxiliary_inputs)]
    arguments = " ".join(f"{option} {shlex.quote('./' * path.startswith('-') + path)}" for option, path in options)
    commands = [
        "pcaflow inspect ro-crate.zip",
        "pcaflow inspect ro-crate.zip steps/gram.npy",
        f"pcaflow audit ro-crate.zip {arguments}",
        f"pcaflow rebuild ro-crate.zip {arguments} --out rebuilt",
    ]
    return (
        f"{format_code_block(commands, 'sh')}\n"
        "- `inspect` lists the artifacts with their meanings, or shows one with its labels.\n"
        "- `audit` checks every checksum, and recomputes each step from its stored inputs. Without the source, it"
        " checks the later steps. `--deep` adds an independent implementation.\n"
        "- `rebuild` reruns the analysis from the source, and reports the results as identical, equal within"
        " tolerance, or different. Another processor or other library versions can change the last digits.\n\n"
        "They run the installed pcaflow, and no code from this archive.\n"
    )
