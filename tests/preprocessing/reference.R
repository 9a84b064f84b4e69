# Writes reference.json: what missMDA, FactoMineR, rrcov and DESeq2 give on the inputs stored beside their answers.
# All inputs but the wines are synthetic. Run it from this directory: Rscript reference.R
suppressMessages({library(missMDA); library(FactoMineR); library(rrcov); library(DESeq2); library(jsonlite)})
set.seed(1)

wine <- as.matrix(read.csv("../oracle/wine.csv")[, 1:8])
wine[sample(length(wine), 60)] <- NA
weights <- round(runif(nrow(wine), 0.2, 3), 2)
wide <- round(matrix(rnorm(24), 12) %*% matrix(rnorm(60), 2) + rnorm(360, sd = 0.5), 3)
wide[sample(length(wide), 40)] <- NA
filled <- function(x, k, scale, w = rep(1, nrow(x))) {
  # Its rule for stopping watches a sum of squares, which settles long before the cells do. So it never stops early.
  done <- suppressWarnings(imputePCA(x, ncp = k, scale = scale, row.w = w / sum(w), threshold = 0, maxiter = 4000))
  t(done$completeObs)[t(is.na(x))]
}
gaps <- list(
  wine = unname(wine), weights = weights, wide = wide,
  standardized = filled(wine, 3, TRUE), weighted = filled(wine, 2, TRUE, weights),
  wide_standardized = filled(wide, 2, TRUE), wide_centred = filled(wide, 2, FALSE)
)

hidden <- rnorm(60)
level <- function(names) factor(names[cut(hidden + rnorm(60), length(names))])
mixed <- data.frame(
  ph = round(hidden + rnorm(60), 2), depth = round(rnorm(60, 50, 9) - 5 * hidden, 1),
  soil = level(c("clay", "loam", "sand")), crop = level(c("oats", "rye", "maize", "beans")), wet = level(c("no", "yes"))
)
answer <- function(fit) list(eigenvalues = unname(fit$eig[1:4, 1]), scores = unname(fit$ind$coord[, 1:4]))
categories <- list(
  table = as.list(mixed),
  famd = answer(FAMD(mixed, graph = FALSE)), weighted = answer(FAMD(mixed, row.w = weights, graph = FALSE)),
  mca = answer(MCA(mixed[, 3:5], graph = FALSE))
)

contaminated <- function(rows, columns) {
  plane <- qr.Q(qr(matrix(rnorm(columns * 3), columns)))
  x <- cbind(rnorm(rows, sd = 8), rnorm(rows, sd = 4)) %*% t(plane[, 1:2]) + rnorm(rows * columns, sd = 0.5)
  planted <- seq_len(rows / 5)
  x[planted, ] <- x[planted, ] + rep(25 * plane[, 3] + 10 * plane[, 2], each = length(planted))
  x <- round(x, 2)
  fit <- PcaHubert(x, k = 2, mcd = FALSE)
  list(table = x, planted = length(planted), flagged = !unname(fit@flag), axes = unname(unclass(fit@loadings)))
}
robust <- list(tall = contaminated(200, 8), wide = contaminated(40, 60))

means <- exp(rnorm(600, 4, 2))
treated <- outer(rnorm(600) * (runif(600) < 0.1), rep(0:1, 4))
counts <- matrix(rnbinom(4800, mu = outer(means, runif(8, 0.5, 2)) * exp(treated), size = 1 / (0.05 + 3 / means)), 600)
stable <- varianceStabilizingTransformation(counts)
variances <- prcomp(t(stable[order(-apply(stable, 1, var))[1:200], ]))$sdev^2
vst <- list(counts = t(counts), shares = variances / sum(variances), first_sample = unname(stable[, 1]))

versions <- sapply(c("missMDA", "FactoMineR", "rrcov", "DESeq2"), function(name) as.character(packageVersion(name)))
write_json(
  list(versions = as.list(versions), gaps = gaps, categories = categories, robust = robust, vst = vst),
  "reference.json", digits = NA, auto_unbox = TRUE, na = "null"
)
