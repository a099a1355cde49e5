# Writes the files named here. Run from this folder: Rscript make_awkward.R
library(haven)
plain <- data.frame(treat = c(1, 0, 1, 0), x = c(1.5, 2.5, 4, 8))

typed <- plain
typed$pay <- labelled_spss(c(30, 50, 999, 20), na_values = 999, label = "Pay a week")
typed$debt <- labelled_spss(c(5, -8, 7, -9), na_range = c(-Inf, -1))
typed$answer <- labelled_spss(c(1L, 2L, 9L, 1L), c(agree = 1L, differ = 2L, unsure = 9L), 9L)
typed$sex <- labelled_spss(c("m", "f", "x", "m"), c(Male = "m", Female = "f", Unknown = "x"), "x")
typed$seen <- as.POSIXct(c("2020-02-01", "2020-01-31", "2020-07-01", "2020-02-02"), "Europe/Berlin")
saveRDS(typed[c("treat", "x", "pay", "debt", "seen")], "declared.rds")
write_sav(typed[c("treat", "x", "pay", "debt", "answer", "sex")], "declared.sav")

odd <- typed
odd$tagged <- labelled(c(1, 2, tagged_na("a"), 1), c(agree = 1, differ = 2, unsure = tagged_na("a")))
write_dta(odd[c("treat", "x", "tagged")], "declared.dta")
odd$local <- as.POSIXct("2020-01-31 23:00", "UTC") + 0:3
attr(odd$local, "tzone") <- ""
odd$with_na <- addNA(factor(c("a", NA, "b", "a")))
odd$parts <- as.POSIXlt(typed$seen)
odd$ended <- .Date(c(18293, Inf, 18294, Inf))
odd$far <- as.POSIXct("9999-12-31 23:59:59", "UTC") - c(0, 0.5, 1, 2)
odd$lists <- list(1, 1:3, NULL, "a")
odd$functions <- rep(list(sum), 4)
odd$matrix <- matrix(letters[1:8], 4)
odd$nested <- plain
odd$series <- ts(1:4, frequency = 0.5)
odd$latin <- c("K\xf6ln", "a", "b", "c")
saveRDS(odd, "awkward.rds")

imputed <- mice::mice(mice::nhanes[1:12, 1:2], m = 2, maxit = 1, seed = 1, printFlag = FALSE)
fit <- glm(treat ~ x, binomial, plain)
save(imputed, plain, fit, file = "mids.RData", compress = "xz")
saveRDS(cbind(plain, bytes = as.raw(1:4)), "raw.rds")
notes <- cbind(plain, note = c('5" tall', "a\\b", 'x "y", z', '6"'))
write.table(notes, "escaped.tsv", sep = "\t")
write.table(notes, "escaped.csv", sep = ",", row.names = FALSE)
