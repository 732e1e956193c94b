"""Arrays in, arrays out. Imports only numpy, numba and the standard library."""
