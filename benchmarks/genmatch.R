# Times R's GenMatch. Arguments: a CSV whose first column is the treatment, a seed, and further
# arguments for GenMatch as R source. Prints the seconds, the distinct candidates and the fitness.
suppressMessages({ library(Matching); library(rgenoud) })
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
seed <- as.integer(arguments[2])
options <- eval(parse(text = paste0("list(", arguments[3], ")")))
set.seed(seed)
log <- capture.output(seconds <- system.time(found <- suppressWarnings(do.call(GenMatch, c(
  list(Tr = data[[1]], X = as.matrix(data[-1]), print.level = 2, int.seed = seed, unif.seed = seed),
  options
))))[["elapsed"]])
counts <- regmatches(log, regexpr("UniqueCount: *[0-9]+", log))
cat(seconds, max(as.integer(gsub("\\D", "", counts))), found$value[1], "\n")
