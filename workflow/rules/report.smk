from pcaflow.provenance.cited_versions import get_cited_versions


rule write_workbook:
    """Write the result tables as one spreadsheet."""
    input:
        comparison=ancient("<analysis>/comparison.csv"),
        interpretation=ancient("<analysis>/steps/interpretation.json"),
        supplement=ancient("<analysis>/steps/supplement.json"),
        cross_validation=include_if(selects_by_cv, "<analysis>/steps/cross_validation.json"),
        scores=ancient("<analysis>/scores.parquet"),
        distances=ancient("<analysis>/rows.parquet"),
        dropped=ancient("<analysis>/dropped_rows.csv"),
        columns=ancient("<analysis>/columns.csv"),
        eigenvectors=ancient("<analysis>/eigenvectors.csv"),
        loadings=ancient("<analysis>/loadings.csv"),
        contributions=ancient("<analysis>/contributions.csv"),
        cos2=ancient("<analysis>/cos2.csv"),
        varimax=include_if(uses_varimax, "<analysis>/varimax.csv"),
        oblimin=include_if(uses_oblimin, "<analysis>/oblimin.csv"),
        communalities=ancient("<analysis>/communalities.csv"),
        optional_maps=ancient("<state>/optional/plot_maps"),
        cluster_summary=include_if(has_clusters, "<analysis>/clusters.csv"),
        cluster_variables=include_if(has_clusters, "<analysis>/cluster_variables.csv"),
        set_aside=include_if(is_robust, "<analysis>/set_aside.csv"),
        row_statistics_tables=ancient("<state>/optional/merge_row_statistics"),
        interval_tables=ancient("<state>/optional/bootstrap_intervals"),
        variance=ancient("<analysis>/variance.csv"),
        retention=ancient("<analysis>/retention.csv"),
        outliers=ancient("<analysis>/outliers.csv"),
        top_rows=ancient("<analysis>/top_rows.csv"),
        sensitivity=include_if(has_sensitivity, "<analysis>/sensitivity.csv"),
        fingerprint=track_changes("write_workbook"),
    output:
        workbook="<analysis>/results.xlsx",
        record="<state>/records/write_workbook.json",
    log:
        "<analysis>/logs/write_workbook.log",
    priority: 1
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        synthetic=get_setting("synthetic"),
        title=get_setting("title"),
        name=get_plan_attribute("name"),
    shell:
        run_script("scripts/write_workbook.py")


rule write_report:
    """Write the report as one offline page that embeds the figures and tables, and its methods paragraph."""
    input:
        table=ancient("<analysis>/steps/table.json"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        verification=ancient("<analysis>/verification.json"),
        score_checks=ancient("<analysis>/steps/score_checks.json"),
        convergence=ancient("<analysis>/steps/convergence.json"),
        comparison=ancient("<analysis>/comparison.csv"),
        comparison_facts=ancient("<analysis>/steps/comparison.json"),
        interpretation=ancient("<analysis>/steps/interpretation.json"),
        parallel=ancient("<analysis>/steps/parallel.json"),
        stability=ancient("<analysis>/steps/stability.json"),
        diagnosis=ancient("<analysis>/steps/diagnosis.json"),
        supplement=ancient("<analysis>/steps/supplement.json"),
        cross_validation=include_if(selects_by_cv, "<analysis>/steps/cross_validation.json"),
        advice=ancient("<analysis>/steps/advice.json"),
        places=ancient("<analysis>/steps/places.json"),
        scores=ancient("<analysis>/scores.parquet"),
        distances=ancient("<analysis>/rows.parquet"),
        sample=ancient("<analysis>/steps/sample.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        dropped=ancient("<analysis>/dropped_rows.csv"),
        columns=ancient("<analysis>/columns.csv"),
        eigenvectors=ancient("<analysis>/eigenvectors.csv"),
        loadings=ancient("<analysis>/loadings.csv"),
        contributions=ancient("<analysis>/contributions.csv"),
        cos2=ancient("<analysis>/cos2.csv"),
        varimax=include_if(uses_varimax, "<analysis>/varimax.csv"),
        oblimin=include_if(uses_oblimin, "<analysis>/oblimin.csv"),
        communalities=ancient("<analysis>/communalities.csv"),
        optional_row_figures=ancient("<state>/optional/plot_rows"),
        optional_maps=ancient("<state>/optional/plot_maps"),
        clustering=include_if(has_clusters, "<analysis>/steps/clustering.json"),
        cluster_descriptions=include_if(has_clusters, "<analysis>/steps/cluster_descriptions.json"),
        cluster_summary=include_if(has_clusters, "<analysis>/clusters.csv"),
        cluster_variables=include_if(has_clusters, "<analysis>/cluster_variables.csv"),
        set_aside=include_if(is_robust, "<analysis>/set_aside.csv"),
        row_statistics_tables=ancient("<state>/optional/merge_row_statistics"),
        interval_tables=ancient("<state>/optional/bootstrap_intervals"),
        variance=ancient("<analysis>/variance.csv"),
        retention=ancient("<analysis>/retention.csv"),
        outliers=ancient("<analysis>/outliers.csv"),
        top_rows=ancient("<analysis>/top_rows.csv"),
        variance_svg=ancient("<analysis>/figures/variance.svg"),
        variance_png=ancient("<analysis>/figures/variance.png"),
        cumulative_svg=ancient("<analysis>/figures/cumulative.svg"),
        cumulative_png=ancient("<analysis>/figures/cumulative.png"),
        cross_validation_svg=include_if(selects_by_cv, "<analysis>/figures/cross_validation.svg"),
        cross_validation_png=include_if(selects_by_cv, "<analysis>/figures/cross_validation.png"),
        eigenvectors_svg=ancient("<analysis>/figures/eigenvectors.svg"),
        eigenvectors_png=ancient("<analysis>/figures/eigenvectors.png"),
        circle_svg=ancient("<analysis>/figures/circle.svg"),
        circle_png=ancient("<analysis>/figures/circle.png"),
        optional_component_figures=ancient("<state>/optional/plot_components"),
        scores_svg=ancient("<analysis>/figures/scores.svg"),
        scores_png=ancient("<analysis>/figures/scores.png"),
        biplot_svg=ancient("<analysis>/figures/biplot.svg"),
        biplot_png=ancient("<analysis>/figures/biplot.png"),
        outliers_svg=ancient("<analysis>/figures/outliers.svg"),
        outliers_png=ancient("<analysis>/figures/outliers.png"),
        orthogonality_svg=ancient("<analysis>/figures/orthogonality.svg"),
        orthogonality_png=ancient("<analysis>/figures/orthogonality.png"),
        convergence_svg=ancient("<analysis>/figures/convergence.svg"),
        convergence_png=ancient("<analysis>/figures/convergence.png"),
        comparison_svg=ancient("<analysis>/figures/comparison.svg"),
        comparison_png=ancient("<analysis>/figures/comparison.png"),
        display_names=include_if(has_display_name_file, "display_names"),
        sensitivity=include_if(has_sensitivity, "<analysis>/sensitivity.csv"),
        sensitivity_summary=include_if(has_sensitivity, "<analysis>/steps/sensitivity.json"),
        sensitivity_svg=include_if(has_sensitivity, "<analysis>/figures/sensitivity.svg"),
        sensitivity_png=include_if(has_sensitivity, "<analysis>/figures/sensitivity.png"),
        workbook=ancient("<analysis>/results.xlsx"),
        fingerprint=track_changes("write_report"),
    output:
        page=add_to_report("<analysis>/report.html", "Report"),
        findings="<analysis>/steps/findings.json",
        methods="<analysis>/methods.md",
        record="<state>/records/write_report.json",
    log:
        "<analysis>/logs/write_report.log",
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        synthetic=get_setting("synthetic"),
        title=get_setting("title"),
        description=get_setting("description"),
        published=get_setting("published"),
        components=get_setting("components"),
        plots=get_setting("plots"),
        display_names=get_setting("display_names"),
        samples=get_setting("samples"),
        pivot=get_setting("pivot"),
        has_metadata=define_param(lambda job: bool(job.settings.metadata)),
        seed=get_setting("seed"),
        versions=get_cited_versions(),
        name=get_plan_attribute("name"),
    shell:
        run_script("scripts/write_report.py")


rule index:
    """List every report in the results directory."""
    input:
        findings=list_sources,
        fingerprint=track_changes("index"),
    output:
        index=RESULTS / "index.html",
        record=RESULTS / ".pcaflow/_index/records/index.json",
    log:
        RESULTS / ".pcaflow/_index/index.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        run_script("scripts/index.py")
