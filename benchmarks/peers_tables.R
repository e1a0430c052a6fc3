# Fits a choice table with survival's clogit, and prints the seconds, the peak MB and the estimates.
arguments <- commandArgs(trailingOnly = TRUE)
library(survival)
table <- read.csv(arguments[1])
formula <- reformulate(c(grep("^x", names(table), value = TRUE), "strata(choice)"), "chosen")
# With one chosen row in each set, Breslow's method is exact, and quicker than the default.
seconds <- system.time(for (fit in seq_len(as.integer(arguments[2]))) {
  result <- clogit(formula, table, method = "breslow")
})[["elapsed"]]
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
cat(seconds, peak, sprintf("%.10f", coef(result)), "\n")
