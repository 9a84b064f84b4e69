# Writes reference.json from wine.csv: Rscript reference.R (needs FactoMineR and jsonlite).
#
# wine.csv is every third row of eight columns of the Wine data (Aeberhard and Forina, UCI Machine Learning
# Repository, CC BY 4.0), as shipped with scikit-learn. Its `weight` column is synthetic.
library(FactoMineR)

wine <- read.csv("wine.csv", stringsAsFactors = TRUE)
active <- wine[, 1:6]
plain <- function(x) unname(as.matrix(x))
reference <- list(versions = list(R = R.version.string, FactoMineR = as.character(packageVersion("FactoMineR"))))

for (scaling in c("standardize", "center")) for (weighted in c(FALSE, TRUE)) for (supplementary in c(FALSE, TRUE)) {
  fit <- PCA(
    if (supplementary) wine[, 1:9] else active, scale.unit = scaling == "standardize", ncp = 3, graph = FALSE,
    row.w = if (weighted) wine$weight, quanti.sup = if (supplementary) 7:8, quali.sup = if (supplementary) 9
  )
  case <- list(
    eigenvalues = unname(fit$eig[, 1]), loadings = plain(fit$var$cor), contributions = plain(fit$var$contrib),
    cos2 = plain(fit$var$cos2), scores = plain(fit$ind$coord), row_cos2 = plain(fit$ind$cos2),
    row_contributions = plain(fit$ind$contrib)
  )
  if (supplementary) {
    case <- c(case, list(
      supplementary = plain(fit$quanti.sup$cor), groups = plain(fit$quali.sup$coord), eta2 = plain(fit$quali.sup$eta2)
    ))
  }
  name <- paste0(scaling, if (weighted) "_weighted", if (supplementary) "_supplementary")
  reference$factominer[[name]] <- case
}

for (scaling in c("standardize", "center", "none")) {
  fit <- prcomp(active, center = scaling != "none", scale. = scaling == "standardize")
  reference$prcomp[[scaling]] <- list(sdev = fit$sdev, rotation = plain(fit$rotation[, 1:3]), x = plain(fit$x[, 1:3]))
  if (scaling != "none") {
    loadings <- fit$rotation[, 1:3] %*% diag(fit$sdev[1:3])
    reference$varimax[[scaling]] <- list(
      default = plain(unclass(varimax(loadings)$loadings)),
      converged = plain(unclass(varimax(loadings, eps = 1e-15)$loadings))
    )
  }
}

jsonlite::write_json(reference, "reference.json", digits = I(15), auto_unbox = TRUE)
