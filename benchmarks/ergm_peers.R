# Time fits in R's ergm. Usage: Rscript ergm_peers.R FORMULA CONSTRAINTS DIRECTED FIRST_MODE_SIZE SEEDS LIMIT FOLDER
# The folder has nodes.csv and edges.csv, and perhaps missing.csv and free.csv. It prints for each seed the processor
# seconds, the log-likelihood, its error and the estimates, and nothing if the first fit takes more than LIMIT seconds.
arguments <- commandArgs(TRUE)
first_mode <- as.integer(arguments[4])
limit <- as.numeric(arguments[6])
suppressMessages(library(ergm))

table_of <- function(part) {
  file <- file.path(arguments[7], paste0(part, ".csv"))
  if (file.exists(file)) read.csv(file)
}
nodes <- table_of("nodes")
data <- network.initialize(nrow(nodes), as.logical(arguments[3]), bipartite = if (first_mode) first_mode else FALSE)
for (name in names(nodes)[-1]) data %v% name <- nodes[[name]]
data[as.matrix(table_of("edges"))] <- 1
if (!is.null(table_of("missing"))) data[as.matrix(table_of("missing"))] <- NA
if (!is.null(table_of("free"))) free <- as.matrix(table_of("free"))
formula <- as.formula(paste("data ~", arguments[1]))
constraints <- as.formula(paste("~", arguments[2]))
quietly <- function(work) suppressWarnings(suppressMessages(work))
fit_once <- function() quietly(ergm(formula, constraints = constraints))

# An untimed fit loads the code: a small one if time is short.
data(florentine, package = "ergm")
invisible(if (is.finite(limit)) quietly(ergm(flomarriage ~ edges + triangle)) else fit_once())
for (seed in seq_len(as.integer(arguments[5]))) {
  set.seed(seed)
  start <- sum(proc.time()[1:2])
  if (seed == 1) setTimeLimit(cpu = limit)
  fit <- try(fit_once(), silent = TRUE)
  setTimeLimit()
  seconds <- sum(proc.time()[1:2]) - start
  if (seed == 1 && seconds >= 0.99 * limit) break
  cat("fit", seconds, logLik(fit), sqrt(attr(logLik(fit), "vcov")), coef(fit), "\n")
}
