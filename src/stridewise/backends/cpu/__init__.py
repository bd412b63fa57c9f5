"""The CPU back end: renders kernel IR to LLVM and runs it on a pool of threads."""
