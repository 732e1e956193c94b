"""Benchmarks of forests, single trees and whole jobs: their time, memory and accuracy, and of an import."""
