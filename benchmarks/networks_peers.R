# Rscript networks_peers.R PEER FOLDER: print seconds, peak MB and the nodematch coefficient.
arguments <- commandArgs(TRUE)
peer <- arguments[1]
suppressWarnings(suppressMessages(library(peer, character.only = TRUE)))
nodes <- read.csv(file.path(arguments[2], "nodes.csv"))
edges <- read.csv(file.path(arguments[2], "edges.csv")) + 1
n <- nrow(nodes)
if (peer == "ergm") {
  net <- add.edges(network.initialize(n, directed = FALSE), edges$source, edges$target)
  net %v% "group" <- nodes$group
  net %v% "age" <- nodes$age
} else {
  ties <- matrix(0, n, n)
  ties[as.matrix(edges)] <- 1
  d <- subset(expand.grid(i = 1:n, j = 1:n), i != j)
  d <- transform(d, y = ties[cbind(i, j)], nodematch.group = as.numeric(nodes$group[i] == nodes$group[j]),
                 gap = abs(nodes$age[i] - nodes$age[j]))
}
mixed <- y ~ nodematch.group + gap + (1 | i) + (1 | j)
seconds <- system.time(estimates <- suppressMessages(switch(peer,
  ergm = coef(ergm(net ~ nodematch("group") + absdiff("age") + sociality(nodes = TRUE))),
  fixest = coef(feglm(y ~ nodematch.group + gap | i + j, d, "logit", nthreads = parallel::detectCores())),
  lme4 = fixef(glmer(mixed, d, binomial)),
  glmmTMB = fixef(glmmTMB(mixed, d, binomial))$cond
)))[["elapsed"]]
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
cat("\n", seconds, peak, estimates[["nodematch.group"]], "\n")
