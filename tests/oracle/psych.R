# Writes psych.json from wine.csv: Rscript psych.R (needs psych, GPArotation and jsonlite).
library(psych)

active <- read.csv("wine.csv")[, 1:6]
plain <- function(x) unname(as.matrix(unclass(x)))
reference <- list(versions = list(R = R.version.string, psych = as.character(packageVersion("psych"))))

adequacy <- KMO(active)
sphericity <- cortest.bartlett(cor(active), nrow(active))
reference$adequacy <- list(
  kmo = adequacy$MSA, kmo_by_variable = unname(adequacy$MSAi),
  bartlett = sphericity$chisq, degrees = sphericity$df, p_value = sphericity$p.value
)

# Both rotations stop early by default.
fits <- list(
  varimax = principal(active, 3, rotate = "varimax", eps = 1e-15),
  oblimin = principal(active, 3, rotate = "oblimin", eps = 1e-7, maxit = 100000)
)
for (method in names(fits)) {
  fit <- fits[[method]]
  reference[[method]] <- list(
    loadings = plain(fit$loadings), scores = plain(fit$scores), communalities = unname(fit$communality),
    correlations = plain(if (is.null(fit$Phi)) diag(3) else fit$Phi), shares = unname(fit$Vaccounted["Proportion Var", ])
  )
}

jsonlite::write_json(reference, "psych.json", digits = I(15), auto_unbox = TRUE)
