# One fit by mirt, for rivals.py: Rscript benchmarks/peer_fit.R TRAINING.csv PREDICTED.csv
library(mirt)
paths <- commandArgs(trailingOnly = TRUE)
fit <- mirt(read.csv(paths[1], header = FALSE), 1, itemtype = "2PL", verbose = FALSE)
items <- coef(fit, simplify = TRUE)$items
predicted <- plogis(sweep(outer(fscores(fit)[, 1], items[, "a1"]), 2, items[, "d"], "+"))
write.table(predicted, paths[2], sep = ",", row.names = FALSE, col.names = FALSE, na = "nan")
