"""Baseline scripts: `python baselines.py BASELINE SOURCE OUTPUT_DIRECTORY COMPONENT_COUNT`.

Each imports only what it uses, reads the same file as pcaflow, and writes the same scores.
"""

import sys
from pathlib import Path

import numpy as np


def select_nata_values(frame):
    return frame.loc[~frame["Tract"].str.endswith("000000")].iloc[:, 7:]


def read_nata_with_openpyxl(source):
    import pandas as pd

    return select_nata_values(pd.read_excel(source, engine="openpyxl", dtype={"FIPS": str, "Tract": str}))


def read_first_sheet(source):
    import fastexcel

    return fastexcel.read_excel(source).load_sheet(0).to_pandas()


def read_nata_with_fastexcel(source):
    return select_nata_values(read_first_sheet(source))


def read_table(source):
    import pandas as pd

    if source.endswith(".parquet"):
        return pd.read_parquet(source.removesuffix("*.parquet"))
    return pd.read_csv(source) if ".csv" in Path(source).name else read_first_sheet(source)


def read_complete_numeric_rows(source):
    return read_table(source).select_dtypes("number").dropna()


def read_transposed_table(source):
    return read_table(source).set_index("gene").T


def write_scores(output_directory, variance_ratios, blocks):
    import pyarrow as pa
    import pyarrow.parquet as pq

    np.save(output_directory / "variance_ratios.npy", variance_ratios)
    schema = pa.schema([(f"PC{number + 1}", pa.float64()) for number in range(len(variance_ratios))])
    with pq.ParquetWriter(output_directory / "scores.parquet", schema) as writer:
        for scores in blocks:
            writer.write_table(pa.table(list(scores.T), schema=schema))


def fit_with_sklearn(frame, output_directory, component_count):
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    pca = PCA(component_count, random_state=0)
    scores = pca.fit_transform(StandardScaler().fit_transform(frame))
    write_scores(output_directory, pca.explained_variance_ratio_, [scores])
    return pca.explained_variance_ratio_, scores


def save_plots(output_directory, variance_ratios, scores):
    import matplotlib.pyplot as plt

    numbers = np.arange(1, len(variance_ratios) + 1)
    plots = [
        (plt.bar, numbers, variance_ratios),
        (plt.plot, numbers, variance_ratios.cumsum()),
        (plt.scatter, scores[:, 0], scores[:, 1]),
    ]
    for plot_function, x, y in plots:
        plt.figure()
        plot_function(x, y)
        plt.savefig(output_directory / f"{plot_function.__name__}.png")


def fit_with_polars(source, output_directory, component_count):
    """Run the fastest known baseline: Polars for I/O, and LAPACK on XᵀX."""
    import polars as pl

    values = (pl.read_parquet if source.endswith(".parquet") else pl.read_csv)(source).to_numpy(writable=True)
    values -= values.mean(axis=0)
    gram = values.T @ values
    scale = np.sqrt(np.diag(gram) / len(values))
    eigenvalues, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    axes = vectors[:, ::-1][:, :component_count] / scale[:, None]
    np.save(output_directory / "variance_ratios.npy", eigenvalues[::-1][:component_count] / eigenvalues.sum())
    scores = pl.DataFrame(
        dict(zip((f"PC{number + 1}" for number in range(component_count)), axes.T @ values.T, strict=True))
    )
    scores.write_parquet(output_directory / "scores.parquet", compression="uncompressed", statistics=False)


def main(baseline, source, output_directory, component_count):
    output_directory, component_count = Path(output_directory), int(component_count)
    output_directory.mkdir(parents=True)
    if baseline == "polars":
        fit_with_polars(source, output_directory, component_count)
    elif baseline == "pandas":
        fit_with_sklearn(read_table(source), output_directory, component_count)
    else:
        read_source = {
            "typical": read_nata_with_openpyxl,
            "tuned": read_nata_with_fastexcel,
            "transposed": read_transposed_table,
            "bare": read_complete_numeric_rows,
        }[baseline]
        save_plots(output_directory, *fit_with_sklearn(read_source(source), output_directory, component_count))


if __name__ == "__main__":
    main(*sys.argv[1:])
