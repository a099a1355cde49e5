# Writes the other files in this folder. Run from the repository's root.
library(survival)
set.seed(25)
save <- function(table, name) write.csv(table, file.path("tests/data/over_time", name), row.names = FALSE)
n <- 200
x <- round(rnorm(n), 3)
treat <- rbinom(n, 1, plogis(x / 2 - 0.5))
first <- cbind(runif(n, 5, 60), rexp(n, exp(x / 2 - treat / 2) / 25), rexp(n, exp(treat / 2) / 40))
time <- ceiling(apply(first, 1, min))
status <- max.col(-first) - 1
entry <- floor(runif(n) * pmin(time, 8)) * rbinom(n, 1, 0.5)
data <- data.frame(treat, x, time, status, entry, control = NA)

# Fixed disjoint pairs, as each treated row's control, counted from 0.
free <- which(treat == 0)
for (unit in which(treat == 1)) {
  data$control[unit] <- free[which.min(abs(x[free] - x[unit]))] - 1
  free <- setdiff(free, data$control[unit] + 1)
}
save(data, "cohort.csv")

used <- transform(data, id = seq_len(n), set = ifelse(treat == 1, control + 1, seq_len(n)))[-free, ]
effects <- curves <- NULL
for (competing in c(FALSE, TRUE)) for (late in c(FALSE, TRUE)) {
  used$start <- used$entry * late
  used$state <- factor(if (competing) used$status else 1 * (used$status == 1), 0:2)
  cox <- coxph(Surv(start, time, status == 1) ~ treat, used, cluster = set, control = coxph.control(eps = 1e-11))
  fit <- survfit(Surv(start, time, state) ~ treat, used, id = id, influence = TRUE)
  steps <- summary(fit)
  at <- summary(fit, times = 0:24)
  risks <- matrix(at$pstate[, 2], ncol = 2)
  influence <- residuals(fit, times = 24, type = "pstate")[, 2]
  effects <- rbind(effects, data.frame(
    competing, late, log_hazard_ratio = coef(cox), hazard_se = sqrt(cox$var[1]),
    risk_difference = diff(risks[25, ]), risk_se = sqrt(sum(rowsum(influence * (2 * used$treat - 1), used$set)^2)),
    rmst_difference = -diff(colSums(risks[1:24, ]))))
  curves <- rbind(curves, data.frame(
    competing, late, group = ifelse(steps$strata == "treat=1", "treated", "control"), time = steps$time,
    incidence = steps$pstate[, 2], se = steps$std.err[, 2], at_risk = steps$n.risk[, 1]))
}
save(effects, "effects.csv")
save(curves[curves$time %% 5 == 0, ], "curves.csv")

# Each case has up to three controls, drawn from those who outlast it.
people <- data.frame(x, exposed = rbinom(n, 1, plogis(x)))
people$left <- round(rexp(n, exp(x / 2 + people$exposed)), 5)
people$onset <- ifelse(runif(n) < 0.4 & people$left < 1, people$left, NA)
sets <- do.call(rbind, lapply(which(!is.na(people$onset)), function(case)
  data.frame(case, row = c(case, sample(which(people$left > people$left[case]), sample(3, 1))))))
save(people, "people.csv")
save(sets[sets$case != sets$row, ] - 1, "sets.csv")
sets <- cbind(sets, people[sets$row, ], is_case = sets$case == sets$row)
odds <- lapply(c(is_case ~ exposed + strata(case), is_case ~ exposed + x + strata(case)), function(formula)
  clogit(formula, sets, method = "breslow", cluster = case, control = coxph.control(eps = 1e-11)))
save(data.frame(log_odds_ratio = sapply(odds, function(fit) coef(fit)[1]),
  se = sapply(odds, function(fit) sqrt(fit$var[1]))), "odds.csv")
writeLines(c(R.version.string, paste("survival", packageVersion("survival"))), "tests/data/over_time/versions.txt")
