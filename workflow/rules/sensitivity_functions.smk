# The input, output and params functions of sensitivity.smk.

from pcaflow.settings.variants import build_cleaning_settings

VARIANT_DIRECTORY = "<analysis>/steps/variants/{variant}"
VARIANT_FILES = {}  # by output name, as declared so far
FIT_FILES = ("table", "recipe", "scaling", "moments", "gram", "gram_facts", "factor", "row_weights")
FIT_FILES += ("eigenvalues", "axes", "verification")


def declare_variant_outputs(rule_name, **file_names):
    paths = {name: f"{VARIANT_DIRECTORY}/{file_name}" for name, file_name in file_names.items()}
    VARIANT_FILES.update(paths)
    VARIANT_FILES["status"] = f"{VARIANT_DIRECTORY}/status/{rule_name}.json"
    return {
        "status": VARIANT_FILES["status"],
        "variant_files": declare_optional_outputs(f"{rule_name}.{{variant}}", **paths),
        "record": f"<state>/records/{rule_name}.{{variant}}.json",
    }


def select_variant_files(*names):
    """The variant's files of those names, and the status of its previous job."""
    paths = {name: VARIANT_FILES[name] for name in (*names, "status")}
    return {name: define_input(lambda _, path=path: path) for name, path in paths.items()}


def redirect_inputs(rule_name):
    """The inputs of a rule of the analysis, with the variant's own files in place of those of the same name."""
    inputs = dict(getattr(rules, rule_name).input.items())
    variant_files = select_variant_files(*(name for name in inputs if name in VARIANT_FILES))
    return inputs | variant_files | {"fingerprint": track_changes(f"{rule_name}_for_variant")}


def redirect_outputs(rule_name):
    outputs = getattr(rules, rule_name).output
    file_names = {name: Path(path).name for name, path in outputs.items() if name != "record"}
    # One job of a variant covers every batch, so a file for each batch becomes one file with the rule's name.
    file_names |= {name: rule_name + Path(file).suffix for name, file in file_names.items() if "{batch" in file}
    return declare_variant_outputs(f"{rule_name}_for_variant", **file_names)


def expand_variants(name):
    pattern = VARIANT_FILES[name]
    return define_input(
        lambda job: {value: pattern.replace("{variant}", value) for value in job.plan.get_wildcard_values("variant")}
    )


def drops_influential_rows(job):
    return job.variant.drops_influential_rows


@define_param
def get_variant_cleaning(job):
    return convert_to_json(build_cleaning_settings(job.plan.settings, job.settings))
