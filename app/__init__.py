"""Leafpath: decision trees and random forests over HTTP."""
