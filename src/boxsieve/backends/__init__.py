"""Where the work runs: the C++ core, and what lets other runtimes call it."""
