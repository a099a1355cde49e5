# Writes matchit_lalonde.json. Run from the repository's root.
suppressMessages(library(MatchIt))
data <- read.csv("genmatch/datasets/lalonde_nsw.csv")
cuts <- list(age = c(20, 25, 30, 40), educ = c(8, 10, 12), re74 = c(1, 5000), re75 = c(1, 2500))
coarse <- treat ~ age + educ + black + married + re74 + re75
weights <- function(...) unname(matchit(..., data = data)$weights)
cases <- list(versions = paste(R.version.string, "MatchIt", packageVersion("MatchIt")), cut_points = cuts)
for (estimand in c("ATT", "ATC", "ATE")) {
  cases$exact[[estimand]] <- weights(treat ~ educ + black + married + u74, method = "exact", estimand = estimand)
  cases$coarsened[[estimand]] <- weights(coarse, method = "cem", cutpoints = cuts, estimand = estimand)
}
cases$sturges <- weights(coarse, method = "cem")
cases$propensity <- unname(matchit(coarse, data = data, method = NULL)$distance)
jsonlite::write_json(cases, "tests/data/matchit_lalonde.json", digits = 12, auto_unbox = TRUE)
nearest <- matchit(coarse, data = data, distance = "mahalanobis", replace = TRUE)
write.csv(match.data(nearest), "tests/data/matchit_matched.csv")
