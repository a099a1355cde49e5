# Writes the other files in this folder. Run from the repository's root.
suppressMessages({library(survival); library(mice)})
set.seed(15)
save <- function(table, name) write.csv(table, file.path("tests/data/outcomes", name), row.names = FALSE)
n <- 240
x <- round(rnorm(n), 3)
treat <- rbinom(n, 1, plogis(x / 2 - 1))
latent <- rexp(n, exp(x / 2 - treat / 2) / 20)
leaves <- runif(n, 5, 60)
data <- data.frame(treat, x, time = round(pmin(latent, leaves), 4), died = 1 * (latent < leaves))
data$months <- ceiling(data$time / 3) * 3
data$site <- sample(40, n, replace = TRUE)

# Two fixed matchings, as each treated row's control, counted from 0.
treated <- which(treat == 1)
free <- controls <- which(treat == 0)
data$reused <- data$disjoint <- NA
for (unit in treated) {
  data$reused[unit] <- controls[which.min(abs(x[controls] - x[unit]))] - 1
  data$disjoint[unit] <- free[which.min(abs(x[free] - x[unit]))] - 1
  free <- setdiff(free, data$disjoint[unit] + 1)
}
save(data, "cohort.csv")

effects <- curves <- NULL
for (matching in c("reused", "disjoint")) for (clock in c("time", "months")) {
  partners <- data[[matching]][treated] + 1
  used <- transform(data, w = treat + tabulate(partners, n), set = seq_len(n), t = data[[clock]])
  used$set[treated] <- partners
  used <- used[used$w > 0, ]
  cox <- coxph(Surv(t, died) ~ treat, used, weights = w, cluster = set, control = coxph.control(eps = 1e-11))
  fit <- survfit(Surv(t, died) ~ treat, used, weights = w, cluster = set, robust = TRUE, conf.type = "log-log")
  at <- summary(fit, times = 24)
  means <- summary(fit, rmean = 24)$table[, "rmean"]
  whole <- survfit(Surv(t, died) ~ treat, used, weights = w, id = seq_len(nrow(used)))
  by_set <- function(type) {
    values <- residuals(whole, times = 24, type = type, weighted = TRUE, collapse = FALSE)
    sqrt(sum(rowsum(drop(values) * (2 * used$treat - 1), used$set)^2))
  }
  effects <- rbind(effects, data.frame(
    matching, time = clock, log_hazard_ratio = coef(cox), hazard_se = sqrt(cox$var[1]),
    risk_difference = at$surv[1] - at$surv[2], risk_se = by_set("pstate"),
    rmst_difference = means[2] - means[1], rmst_se = by_set("auc")))
  if (clock == "months") {
    steps <- summary(fit)
    curves <- rbind(curves, with(steps, data.frame(
      matching, group = ifelse(strata == "treat=1", "treated", "control"), time, survival = surv,
      se = std.err, low = lower, high = upper, at_risk = n.risk, events = n.event)))
  }
}
save(effects, "effects.csv")
save(curves, "curves.csv")

gappy <- data[1:30, c("treat", "x", "time")]
gappy$x[c(2, 5, 11, 12, 23)] <- NA
imputed <- mice(gappy, m = 4, printFlag = FALSE)
save(complete(imputed, "long", include = TRUE), "mice_long.csv")
fits <- with(imputed, lm(time ~ treat + x))
each <- t(sapply(fits$analyses, function(fit) coef(summary(fit))["x", 1:2]))
pooled <- summary(pool(fits), conf.int = TRUE)[3, ]
save(data.frame(
  estimate = c(each[, 1], pooled$estimate), se = c(each[, 2], pooled$std.error),
  df = c(rep(27, 4), pooled$df), low = c(rep(NA, 4), pooled$conf.low),
  p_value = c(rep(NA, 4), pooled$p.value)), "mice_pooled.csv")
writeLines(c(R.version.string, paste("survival", packageVersion("survival")), paste("mice", packageVersion("mice"))),
  "tests/data/outcomes/versions.txt")
