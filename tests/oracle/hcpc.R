# Writes hcpc.json from wine.csv: Rscript hcpc.R (needs FactoMineR and jsonlite).
library(FactoMineR)

wine <- read.csv("wine.csv")
columns <- wine[, c(1:7, 9)]
get_clusters <- function(result) as.integer(result$data.clust[rownames(wine), "clust"])
run_hcpc <- function(components, clusters, ..., row.w = NULL) {
  HCPC(PCA(columns, quali.sup = 8, ncp = components, row.w = row.w, graph = FALSE), clusters, graph = FALSE, ...)
}
grid <- expand.grid(components = c(2, 4, 7), clusters = 2:6)
list_partitions <- function(...) {
  Map(function(components, clusters) {
    list(components = components, clusters = get_clusters(run_hcpc(components, clusters, description = FALSE, ...)))
  }, grid$components, grid$clusters)
}

described <- run_hcpc(4, 3)
reference <- list(
  versions = list(R = R.version.string, FactoMineR = as.character(packageVersion("FactoMineR"))),
  consolidated = list_partitions(),
  # HCPC's k-means ignores weights, so only its tree is an oracle for them.
  weighted_ward = list_partitions(row.w = wine$weight, consol = FALSE),
  descriptions = lapply(1:3, function(index) {
    variables <- described$desc.var$quanti[[index]]
    list(
      variables = rownames(variables), v_tests = unname(variables[, "v.test"]),
      means = unname(variables[, "Mean in category"]), overall_means = unname(variables[, "Overall mean"]),
      typical_rows = as.integer(names(described$desc.ind$para[[index]]))
    )
  })
)
writeLines(jsonlite::toJSON(reference, digits = NA, auto_unbox = TRUE), "hcpc.json")
