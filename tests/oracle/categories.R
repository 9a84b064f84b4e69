# Writes categories.csv, a synthetic table, and categories.json: Rscript categories.R (needs FactoMineR and jsonlite).
library(FactoMineR)

set.seed(1)
row_count <- 80
factors <- matrix(rnorm(2 * row_count), row_count)
make_signal <- function(coefficients) drop(factors %*% coefficients) + rnorm(row_count, sd = 0.7)
make_levels <- function(coefficients, breaks) {
  cut(make_signal(coefficients), c(-Inf, breaks, Inf), letters[seq_len(length(breaks) + 1)])
}
table <- data.frame(
  soil = make_levels(c(1, 0), c(-1, 0, 1.2)), crop = make_levels(c(1, 0.5), c(-0.5, 0.8)),
  irrigation = make_levels(c(0, 1), 0.4), slope = make_levels(c(-0.4, 1), c(-1, 0)),
  yield = round(make_signal(c(1, -0.3)), 3), rain = round(make_signal(c(0, 1)), 3),
  weight = sample(5, row_count, replace = TRUE)
)
write.csv(table, "categories.csv", row.names = FALSE, quote = FALSE)

reference <- list(versions = list(R = R.version.string, FactoMineR = as.character(packageVersion("FactoMineR"))))
list_rows <- function(values) asplit(`colnames<-`(values, NULL), 1)
for (weighted in c(FALSE, TRUE)) {
  weights <- if (weighted) table$weight
  suffix <- if (weighted) "_weighted"
  mca <- MCA(table[, 1:4], ncp = 3, row.w = weights, graph = FALSE)
  famd <- FAMD(table[, 1:6], ncp = 3, row.w = weights, graph = FALSE)
  reference$eta2[[paste0("mca", suffix)]] <- list_rows(mca$var$eta2)
  reference$eta2[[paste0("famd", suffix)]] <- list_rows(famd$var$coord)
}
jsonlite::write_json(reference, "categories.json", digits = I(15), auto_unbox = TRUE)
