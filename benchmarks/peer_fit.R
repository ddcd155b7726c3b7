# One fit by mirt, for peers.py: Rscript benchmarks/peer_fit.R TRAINING.csv PREDICTED.csv
library(mirt)
paths <- commandArgs(trailingOnly = TRUE)
scores <- read.csv(paths[1], header = FALSE)
seconds <- system.time({
  fit <- mirt(scores, 1, itemtype = "2PL", verbose = FALSE)
  ability <- fscores(fit)[, 1]
})[["elapsed"]]
items <- coef(fit, simplify = TRUE)$items
predicted <- plogis(sweep(outer(ability, items[, "a1"]), 2, items[, "d"], "+"))
write.table(predicted, paths[2], sep = ",", row.names = FALSE, col.names = FALSE, na = "nan")
cat("\n", seconds, "\n")
