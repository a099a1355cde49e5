# Writes the files beside it. Run from this folder: Rscript make.R
people <- data.frame(
  id = c("007", "07", "7", "010"),
  treat = c(TRUE, FALSE, TRUE, FALSE),
  pay = c(1.234, NA, 2.5, 4),
  kids = c(1L, 2L, NA, 0L),
  town = factor(c("K\u00f6ln", "Bad Ems", NA, "Bad Ems")),
  stage = factor(c("low", "high", "mid", "low"), c("low", "mid", "high"), ordered = TRUE),
  day = as.Date(c("2020-01-13", "2020-02-01", NA, "2020-01-01")),
  note = c('say "hi"', NA, "", "a b")
)
write.table(people, "people.txt")
write.table(people, "people.tsv", sep = "\t", quote = FALSE)
people$stay <- as.difftime(c(1, 25, 49, NA), units = "hours")
people$seen <- as.POSIXct("2020-01-01 12:00", tz = "UTC") + 3600 * 0:3
people$scaled <- scale(1:4, scale = FALSE)
people$income <- structure(c(10, -99, 30, 40), labels = c(Refused = -99), class = "haven_labelled")
saveRDS(structure(people, class = c("tbl_df", "tbl", "data.frame")), "people.rds")
towns <- data.frame(town = "Ulm", size = 1)
model <- lm(pay ~ kids, people)
helper <- function(x) x + 1
save(towns, people, model, helper, file = "people.RData")
