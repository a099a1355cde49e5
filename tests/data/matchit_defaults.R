# Writes matchit_defaults.json: MatchIt's other methods at their defaults, on the units of
# matchit_nearest.csv. Run from the repository's root.
suppressMessages(library(MatchIt))

units <- read.csv("tests/data/matchit_nearest.csv", comment.char = "#")[c("a", "b", "c", "treat")]
fit <- function(...) suppressWarnings(matchit(treat ~ a + b + c, data = units, ...))
sets <- function(matched) as.integer(matched$subclass)

set.seed(16)
genetic <- fit(method = "genetic", pop.size = 20, include.obj = TRUE)
packages <- c("MatchIt", "optmatch", "Matching")
jsonlite::write_json(
  list(
    versions = paste(R.version.string, toString(paste(packages, sapply(packages, packageDescription, fields = "Version")))),
    # optmatch rounds distances, so that at its default tolerance the total need not be the least.
    optimal = sets(fit(method = "optimal", tol = 1e-9)),
    full = sets(fit(method = "full", tol = 1e-9)),
    mahalanobis = sets(fit(distance = "mahalanobis")),
    genetic = sets(genetic),
    genetic_weights = diag(genetic$obj$Weight.matrix)
  ),
  "tests/data/matchit_defaults.json", digits = 12, auto_unbox = TRUE, na = "null"
)
