rule gram:
    """Form ZᵀZ/(n − 1), or ZZᵀ/(n − 1) for a wide table."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        fingerprint=track_changes("gram"),
    output:
        gram="<analysis>/steps/gram.npy",
        gram_facts="<analysis>/steps/gram.json",
        factor="<analysis>/steps/factor.npy",
        row_weights="<analysis>/steps/row_weights.npy",
        record="<state>/records/gram.json",
    log:
        "<analysis>/logs/gram.log",
    cache: workflow_run.uses_cache
    priority: 2
    group:
        "pca_fit"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        layout=get_row_layout,
        cache_key=compute_cache_key("gram"),
    shell:
        run_script("scripts/gram.py")


rule eigen:
    """Find the eigenpairs: by power iteration, or by LAPACK where that would take too long."""
    input:
        gram=ancient("<analysis>/steps/gram.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        factor=ancient("<analysis>/steps/factor.npy"),
        scaling=include_if(has_alignment, "<analysis>/steps/scaling.json"),
        align=include_if(has_alignment, "align"),
        fingerprint=track_changes("eigen"),
    output:
        eigenvalues="<analysis>/steps/eigenvalues.npy",
        vectors="<analysis>/steps/eigenvectors.npy",
        axes="<analysis>/steps/axes.npy",
        convergence="<analysis>/steps/convergence.json",
        record="<state>/records/eigen.json",
    log:
        "<analysis>/logs/eigen.log",
    cache: workflow_run.uses_cache
    priority: 2
    group:
        "pca_fit"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        components=get_solved_components,
        cache_key=compute_cache_key("eigen"),
    shell:
        run_script("scripts/eigen.py")


rule verify:
    """Verify the eigenpairs. Nothing downstream runs otherwise."""
    input:
        gram=ancient("<analysis>/steps/gram.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        factor=ancient("<analysis>/steps/factor.npy"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        vectors=ancient("<analysis>/steps/eigenvectors.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        convergence=ancient("<analysis>/steps/convergence.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        fingerprint=track_changes("verify"),
    output:
        verification="<analysis>/verification.json",
        record="<state>/records/verify.json",
    log:
        "<analysis>/logs/verify.log",
    priority: 2
    group:
        "pca_fit"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    shell:
        run_script("scripts/verify.py")


rule model:
    """Choose how many components to keep, set their limits, and store the model."""
    input:
        verification=ancient("<analysis>/verification.json"),
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        gram=ancient("<analysis>/steps/gram.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        row_weights=ancient("<analysis>/steps/row_weights.npy"),
        parallel=include_if(selects_by_parallel, "<analysis>/steps/parallel.json"),
        cross_validation=include_if(selects_by_cv, "<analysis>/steps/cross_validation.json"),
        clustering=include_if(has_clusters, "<analysis>/steps/clustering.json"),
        fingerprint=track_changes("model"),
    output:
        model="<analysis>/model.json",
        variance="<analysis>/variance.csv",
        eigenvectors="<analysis>/eigenvectors.csv",
        advice="<analysis>/steps/advice.json",
        record="<state>/records/model.json",
    log:
        "<analysis>/logs/model.log",
    priority: 2
    group:
        # With `parallel`, `cv` or `clusters`, it depends on jobs that depend on this group, and so cannot be in it.
        get_model_group
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        components=get_setting("components"),
        alpha=get_setting("alpha"),
        varimax=get_setting("varimax"),
        oblimin=get_setting("oblimin"),
        prepared=get_recommendation_settings,
        settings=get_preprocessor_settings,
        layout=get_row_layout,
    shell:
        run_script("scripts/model.py")
