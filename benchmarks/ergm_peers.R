# Time fits in R's ergm or tergm.
# Usage: Rscript ergm_peers.R FORMULA CONSTRAINTS DIRECTED FIRST_MODE_SIZE SEEDS LIMIT PREFIX [PREFIX ...]
# Each prefix names PREFIX.edges.csv and PREFIX.nodes.csv, and perhaps PREFIX.missing.csv and PREFIX.free.csv. Several
# are the waves of a temporal model. It prints for each seed the processor seconds, the log-likelihood, its error and
# the estimates, and nothing if the first fit takes more than LIMIT seconds.
arguments <- commandArgs(TRUE)
first_mode <- as.integer(arguments[4])
limit <- as.numeric(arguments[6])
prefixes <- arguments[-(1:6)]
temporal <- length(prefixes) > 1
suppressMessages(if (temporal) library(tergm) else library(ergm))

pairs_in <- function(prefix, part) {
  file <- paste0(prefix, ".", part, ".csv")
  if (file.exists(file)) as.matrix(read.csv(file))
}
waves <- lapply(prefixes, function(prefix) {
  nodes <- read.csv(paste0(prefix, ".nodes.csv"))
  wave <- network.initialize(nrow(nodes), as.logical(arguments[3]), bipartite = if (first_mode) first_mode else FALSE)
  for (name in names(nodes)[-1]) wave %v% name <- nodes[[name]]
  wave[pairs_in(prefix, "edges")] <- 1
  if (!is.null(pairs_in(prefix, "missing"))) wave[pairs_in(prefix, "missing")] <- NA
  wave
})
data <- if (temporal) waves else waves[[1]]
free <- pairs_in(prefixes[1], "free")
formula <- as.formula(paste("data ~", arguments[1]))
constraints <- as.formula(paste("~", arguments[2]))
quietly <- function(work) suppressWarnings(suppressMessages(work))
fit_once <- function() quietly(if (temporal) tergm(formula, estimate = "CMLE") else ergm(formula, constraints = constraints))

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
