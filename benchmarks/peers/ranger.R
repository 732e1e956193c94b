# Trains ranger for benchmarks/forests.py. It prints `ready`, and then the seconds.
#
#   Rscript ranger.R FOLDER THREADS TREES LEAF_ROWS MAX_FEATURES IS_REGRESSION

library(ranger)

arguments <- commandArgs(trailingOnly = TRUE)
given <- setNames(as.list(as.integer(arguments[-1])), c("threads", "trees", "leaf", "mtry", "regression"))
read_floats <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 4, size = 4)
}
y <- read_floats("y")
x <- matrix(read_floats("x"), nrow = length(y), byrow = TRUE)
colnames(x) <- paste0("x", seq_len(ncol(x)))
if (!given$regression) y <- factor(y)

cat("ready\n")
flush(stdout())
start <- Sys.time()
forest <- ranger(
  x = x, y = y, num.trees = given$trees, mtry = given$mtry, min.bucket = given$leaf, min.node.size = 1,
  num.threads = given$threads, oob.error = FALSE, verbose = FALSE
)
cat(as.numeric(Sys.time() - start, units = "secs"), "\n")
