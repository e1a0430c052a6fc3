# Time one fit in R's ergm or tergm. Usage: Rscript ergm.R FORMULA DIRECTED SEED PREFIX [PREFIX ...]
# Each prefix names PREFIX.edges.csv and PREFIX.nodes.csv; several are the waves of a temporal model.
arguments <- commandArgs(TRUE)
temporal <- length(arguments) > 4
suppressMessages(if (temporal) library(tergm) else library(ergm))
waves <- lapply(arguments[-(1:3)], function(prefix) {
  network(read.csv(paste0(prefix, ".edges.csv")), vertices = read.csv(paste0(prefix, ".nodes.csv")),
          directed = as.logical(arguments[2]))
})
data <- if (temporal) waves else waves[[1]]
formula <- as.formula(paste("data ~", arguments[1]))
set.seed(as.integer(arguments[3]))
times <- system.time(suppressMessages(
  fit <- if (temporal) tergm(formula, estimate = "CMLE") else ergm(formula)
))
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
cat(times[["elapsed"]], peak, logLik(fit), sqrt(attr(logLik(fit), "vcov")), coef(fit), "\n")
