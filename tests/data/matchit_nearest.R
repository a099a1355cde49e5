# Writes matchit_nearest.csv: simulated units without ties, and MatchIt's matchings of them.
# Run from the repository's root.
suppressMessages(library(MatchIt))

set.seed(15)
n <- 240
units <- data.frame(a = round(rnorm(n), 4), b = round(rexp(n), 4), c = round(runif(n), 4))
units$treat <- rbinom(n, 1, plogis(-1.6 + 0.8 * units$a + 0.5 * units$b - 0.5 * units$c))
fit <- function(...) suppressWarnings(matchit(treat ~ a + b + c, data = units, ...))

# MatchIt measures the caliper on the score that it matches on, here the probability.
calls <- list(
  one = fit(),
  three = fit(ratio = 3),
  four = fit(ratio = 4),
  one_caliper = fit(caliper = 0.2),
  three_caliper = fit(ratio = 3, caliper = 0.2),
  three_caliper_replace = fit(ratio = 3, caliper = 0.2, replace = TRUE),
  three_caliper_data = fit(ratio = 3, caliper = 0.2, m.order = "data"),
  three_caliper_closest = fit(ratio = 3, caliper = 0.2, m.order = "closest"),
  controls_caliper = fit(caliper = 0.2, estimand = "ATC"),
  mahalanobis_caliper = fit(caliper = 0.2, mahvars = ~ a + b + c)
)
table <- units
for (name in names(calls)) {
  # A focal unit's matches, as row numbers from 0.
  found <- calls[[name]]$match.matrix
  table[[name]] <- ""
  table[rownames(found), name] <- apply(found, 1, function(row) paste(na.omit(as.integer(row)) - 1, collapse = " "))
  table[[paste0(name, "_weight")]] <- signif(calls[[name]]$weights, 10)
}
for (estimand in c("ATT", "ATC", "ATE")) {
  matched <- fit(method = "subclass", subclass = 4, estimand = estimand)
  table[[paste0("subclass_", estimand)]] <- as.integer(matched$subclass)
  table[[paste0("subclass_", estimand, "_weight")]] <- signif(matched$weights, 10)
}
writeLines(
  c(
    paste("#", R.version.string, "MatchIt", packageVersion("MatchIt")),
    capture.output(write.csv(table, row.names = FALSE, quote = FALSE))
  ),
  "tests/data/matchit_nearest.csv"
)
