# Fit p2 models without reciprocity by lme4, and write reference.csv.
library(lme4)

fit <- function(name, directed, fixed, effects) {
  nodes <- read.csv(paste0(name, ".nodes.csv"))
  edges <- read.csv(paste0(name, ".edges.csv"))
  n <- nrow(nodes)
  d <- subset(expand.grid(i = 1:n, j = 1:n), if (directed) i != j else i < j)
  d$y <- paste(d$i - 1, d$j - 1) %in% paste(edges$source, edges$target)
  d$nodematch.group <- as.numeric(nodes$group[d$i] == nodes$group[d$j])
  if (!is.null(nodes$age)) {
    d$absdiff.age <- abs(nodes$age[d$i] - nodes$age[d$j])
    d$nodecov.age <- nodes$age[d$i] + nodes$age[d$j]
  }
  d$node <- factor(rep_len(1:n, nrow(d)))
  d$slope <- seq_len(nrow(d)) %% 2
  random <- switch(effects, independent = "(1 | i) + (1 | j)", receiver = "(1 | j)",
                   correlated = "(1 + slope | node)", sociality = "(1 | node)")
  control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12)
  model <- glFormula(as.formula(paste("y ~", fixed, "+", random)), d, binomial, control = control)
  # lme4's formulas cannot tie one effect to both ends of a pair, so those terms get their design here.
  at <- function(rows, height) Matrix::sparseMatrix(rows, seq_len(nrow(d)), x = 1, dims = c(height, nrow(d)))
  if (effects == "sociality") model$reTrms$Zt <- at(d$i, n) + at(d$j, n)
  if (effects == "correlated") model$reTrms$Zt <- at(2 * d$i - 1, 2 * n) + at(2 * d$j, 2 * n)
  deviance <- do.call(mkGlmerDevfun, c(model, list(control = control)))
  optimizeGlmer(deviance)
  deviance <- updateGlmerDevfun(deviance, model$reTrms)
  optimum <- optimizeGlmer(deviance, optimizer = "bobyqa", stage = 2)
  res <- mkMerMod(environment(deviance), optimum, model$reTrms, fr = model$fr)
  sds <- lapply(VarCorr(res), attr, "stddev")
  spread <- switch(effects,
    independent = c(sender = sds$i[[1]], receiver = sds$j[[1]]), receiver = c(receiver = sds$j[[1]]),
    sociality = c(sociality = sds$node[[1]]),
    correlated = c(sender = sds$node[[1]], receiver = sds$node[[2]],
                   correlation = attr(VarCorr(res)$node, "correlation")[1, 2]))
  coef <- fixef(res)
  names(coef)[1] <- "edges"
  se <- setNames(sqrt(diag(as.matrix(vcov(res, use.hessian = TRUE)))), names(coef))
  values <- c(coef = coef, se = se, random = spread, llf = as.numeric(logLik(res)))
  data.frame(network = name, fixed = fixed, effects = effects, name = names(values), value = round(values, 6))
}

both <- "nodematch.group + absdiff.age"
write.csv(rbind(
  fit("dense", TRUE, both, "independent"),
  fit("dense", TRUE, both, "correlated"),
  fit("dense", TRUE, "nodecov.age", "receiver"),
  fit("sparse", TRUE, "nodematch.group", "independent"),
  fit("sparse", TRUE, "nodematch.group", "correlated"),
  fit("undirected", FALSE, paste(both, "+ nodecov.age"), "sociality"),
  fit("karate", FALSE, "nodematch.group", "sociality")
), "reference.csv", row.names = FALSE, quote = FALSE)
