# Writes category_map.json: a synthetic table, and FactoMineR's coordinates of its categories. Run it in this directory.
library(FactoMineR)
library(jsonlite)

set.seed(25)
row_count <- 60
latent <- matrix(rnorm(2 * row_count), row_count)
discretize <- function(values, levels) cut(values + rnorm(row_count, sd = 0.7), length(levels), labels = levels)
table <- data.frame(
  soil = discretize(latent[, 1], c("clay", "loam", "sand")),
  slope = discretize(latent[, 2], c("flat", "steep")),
  cover = discretize(latent[, 1] - latent[, 2], c("bare", "crop", "grass", "wood")),
  depth = round(latent[, 1] + rnorm(row_count), 2),
  flow = round(latent[, 2] + rnorm(row_count), 2)
)
weights <- sample(1:4, row_count, replace = TRUE)

list_coordinates <- function(coordinates) list(levels = rownames(coordinates), coordinates = unname(coordinates))
write_json(
  list(
    version = as.character(packageVersion("FactoMineR")),
    table = as.list(table),
    weights = weights,
    mca = list_coordinates(MCA(table[1:3], ncp = 3, graph = FALSE)$var$coord),
    weighted_mca = list_coordinates(MCA(table[1:3], ncp = 3, row.w = weights, graph = FALSE)$var$coord),
    famd = list_coordinates(FAMD(table, ncp = 3, graph = FALSE)$quali.var$coord)
  ),
  "category_map.json", digits = NA, auto_unbox = TRUE
)
