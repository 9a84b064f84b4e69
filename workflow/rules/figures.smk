from pcaflow.settings.report import MAX_MAPPED_COMPONENT_COUNT

MAP_NAMES = [f"map_{prefix}{index + 1}" for prefix in ("PC", "RC") for index in range(MAX_MAPPED_COMPONENT_COUNT)]
MAP_OUTPUTS = {
    f"{name}_{suffix}": f"<analysis>/figures/{name}.{suffix}"
    for name in ("map", *MAP_NAMES, "map_cluster")
    for suffix in ("svg", "png")
}


rule plot_components:
    """Plot the explained variance, the loadings and the solver's checks."""
    input:
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        interval_tables=ancient("<state>/optional/bootstrap_intervals"),
        parallel=ancient("<analysis>/steps/parallel.json"),
        vectors=ancient("<analysis>/steps/eigenvectors.npy"),
        convergence=ancient("<analysis>/steps/convergence.json"),
        comparison=ancient("<analysis>/comparison.csv"),
        comparison_facts=ancient("<analysis>/steps/comparison.json"),
        display_names=include_if(has_display_name_file, "display_names"),
        fingerprint=track_changes("plot_components"),
    output:
        eigenvectors_svg=add_to_report("<analysis>/figures/eigenvectors.svg", "Variables"),
        eigenvectors_png="<analysis>/figures/eigenvectors.png",
        variance_svg=add_to_report("<analysis>/figures/variance.svg", "Variance"),
        variance_png="<analysis>/figures/variance.png",
        cumulative_svg=add_to_report("<analysis>/figures/cumulative.svg", "Variance"),
        cumulative_png="<analysis>/figures/cumulative.png",
        orthogonality_svg=add_to_report("<analysis>/figures/orthogonality.svg", "Checks"),
        orthogonality_png="<analysis>/figures/orthogonality.png",
        convergence_svg=add_to_report("<analysis>/figures/convergence.svg", "Checks"),
        convergence_png="<analysis>/figures/convergence.png",
        comparison_svg=add_to_report("<analysis>/figures/comparison.svg", "Checks"),
        comparison_png="<analysis>/figures/comparison.png",
        optional_component_figures=declare_optional_outputs(
            "plot_components",
            intervals_svg="<analysis>/figures/intervals.svg",
            intervals_png="<analysis>/figures/intervals.png",
            curves_svg="<analysis>/figures/curves.svg",
            curves_png="<analysis>/figures/curves.png",
        ),
        record="<state>/records/plot_components.json",
    log:
        "<analysis>/logs/plot_components.log",
    priority: 2
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        synthetic=get_setting("synthetic"),
        display_names=get_setting("display_names"),
        published=get_setting("published"),
    shell:
        run_script("scripts/plot_components.py")


rule plot_cross_validation:
    """Under `components: cv`: plot the error of held-out values."""
    input:
        cross_validation=ancient("<analysis>/steps/cross_validation.json"),
        fingerprint=track_changes("plot_cross_validation"),
    output:
        cross_validation_svg="<analysis>/figures/cross_validation.svg",
        cross_validation_png="<analysis>/figures/cross_validation.png",
        record="<state>/records/plot_cross_validation.json",
    log:
        "<analysis>/logs/plot_cross_validation.log",
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        synthetic=get_setting("synthetic"),
    shell:
        run_script("scripts/plot_cross_validation.py")


rule plot_rows:
    """Draw the figures that depend on `plots`, and the outliers."""
    input:
        table=ancient("<analysis>/steps/table.json"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        sample=ancient("<analysis>/steps/sample.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        diagnosis=ancient("<analysis>/steps/diagnosis.json"),
        scores=ancient("<analysis>/scores.parquet"),
        distances=ancient("<analysis>/rows.parquet"),
        county_sums=expand_batches("<analysis>/steps/survey/{batch}.counties.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        row_statistics_tables=ancient("<state>/optional/merge_row_statistics"),
        display_names=include_if(has_display_name_file, "display_names"),
        fingerprint=track_changes("plot_rows"),
    output:
        scores_svg=add_to_report("<analysis>/figures/scores.svg", "Rows"),
        scores_png="<analysis>/figures/scores.png",
        biplot_svg=add_to_report("<analysis>/figures/biplot.svg", "Rows"),
        biplot_png="<analysis>/figures/biplot.png",
        circle_svg=add_to_report("<analysis>/figures/circle.svg", "Variables"),
        circle_png="<analysis>/figures/circle.png",
        outliers_svg=add_to_report("<analysis>/figures/outliers.svg", "Rows"),
        outliers_png="<analysis>/figures/outliers.png",
        optional_row_figures=declare_optional_outputs(
            "plot_rows",
            categories="<analysis>/categories.csv",
            categories_svg="<analysis>/figures/categories.svg",
            categories_png="<analysis>/figures/categories.png",
            rotation_svg="<analysis>/figures/rotation.svg",
            rotation_png="<analysis>/figures/rotation.png",
        ),
        record="<state>/records/plot_rows.json",
    log:
        "<analysis>/logs/plot_rows.log",
    priority: 2
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        synthetic=get_setting("synthetic"),
        map=get_setting("map"),
        plots=get_setting("plots"),
        display_names=get_setting("display_names"),
    shell:
        run_script("scripts/plot_rows.py")


rule plot_maps:
    """Map the scores, if the labels locate the rows."""
    input:
        table=ancient("<analysis>/steps/table.json"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        interpretation=ancient("<analysis>/steps/interpretation.json"),
        sample=ancient("<analysis>/steps/sample.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        diagnosis=ancient("<analysis>/steps/diagnosis.json"),
        scores=ancient("<analysis>/scores.parquet"),
        distances=ancient("<analysis>/rows.parquet"),
        county_sums=expand_batches("<analysis>/steps/survey/{batch}.counties.json"),
        fingerprint=track_changes("plot_maps"),
    output:
        places="<analysis>/steps/places.json",
        optional_maps=declare_optional_outputs("plot_maps", counties="<analysis>/counties.csv", **MAP_OUTPUTS),
        record="<state>/records/plot_maps.json",
    log:
        "<analysis>/logs/plot_maps.log",
    priority: 3  # the spreadsheet waits for it, and can then run beside the other figures
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        synthetic=get_setting("synthetic"),
        map=get_setting("map"),
    shell:
        run_script("scripts/plot_maps.py")
