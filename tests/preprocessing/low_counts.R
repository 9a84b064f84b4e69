# Writes low_counts.json: DESeq2's variance shares for the synthetic counts of test_dispersion.py. From the repository root:
#   python -m tests.preprocessing.test_dispersion | Rscript tests/preprocessing/low_counts.R
suppressMessages({library(DESeq2); library(jsonlite)})

counts <- t(unname(as.matrix(read.table(file("stdin")))))
values <- varianceStabilizingTransformation(counts)
variances <- prcomp(t(values[order(-apply(values, 1, var))[1:500], ]))$sdev^2
write_json(
  list(version = as.character(packageVersion("DESeq2")), total_count = sum(counts), shares = variances / sum(variances)),
  "tests/preprocessing/low_counts.json", digits = NA, auto_unbox = TRUE
)
