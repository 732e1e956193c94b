# Trains rpart and C50 for benchmarks/trees.py.
#
#   Rscript trees.R FOLDER
#
# FOLDER has `train` and `test`, as doubles column after column, and `levels`: each column's number of
# categories, or 0. The target comes last. Each line of input names a work, and is answered with its seconds.
# The line `evaluate` is answered with the last model's size and its holdout accuracy, or R squared.

library(rpart)
library(C50)

folder <- commandArgs(trailingOnly = TRUE)[1]
n_levels <- scan(file.path(folder, "levels"), quiet = TRUE)

read_table <- function(name) {
  path <- file.path(folder, name)
  table <- as.data.frame(matrix(readBin(path, "double", file.size(path) / 8), ncol = length(n_levels)))
  table[is.na(table)] <- NA
  for (column in which(n_levels > 0)) table[[column]] <- factor(table[[column]], seq_len(n_levels[column]) - 1)
  setNames(table, c(head(names(table), -1), "target"))
}
train <- read_table("train")
test <- read_table("test")
features <- train[-ncol(train)]

# Competing and surrogate splits are work that the others are not timed on.
cart <- function(cp, xval) rpart(target ~ ., train, cp = cp, xval = xval, maxcompete = 0, maxsurrogate = 0, y = FALSE)
works <- list(
  cart = function() cart(0.01, 0),
  full = function() cart(0, 0),
  table = function() cart(0.01, 10),
  c50 = function() C5.0(features, train$target),
  boosted = function() C5.0(features, train$target, trials = 10, control = C5.0Control(earlyStopping = FALSE)),
  rules = function() C5.0(features, train$target, rules = TRUE)
)

evaluate <- function(model) {
  size <- if (inherits(model, "rpart")) sum(model$frame$var == "<leaf>") else sum(model$size)
  if (is.factor(test$target)) return(c(size, mean(predict(model, test, type = "class") == test$target)))
  c(size, 1 - mean((predict(model, test) - test$target)^2) / mean((test$target - mean(test$target))^2))
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  if (line == "evaluate") {
    cat(evaluate(model), "\n")
  } else {
    start <- Sys.time()
    model <- works[[line]]()
    cat(as.numeric(Sys.time() - start, units = "secs"), "\n")
  }
  flush(stdout())
}
