"""A HyperQueue worker with one slot, for hq.py, which gives the directory of HyperQueue's library and that of its server.

A worker forks for each task, at a cost that grows with its memory. So this one loads nothing but the library, and holds no job.
"""

import sys

sys.path.insert(0, sys.argv[1])
# The library gives a worker only to a process that has started a server. That one stays idle: the worker joins the directory's latest.
cluster = __import__("hyperqueue").cluster_start(sys.argv[2])
print("started", flush=True)
sys.stdin.readline()
cluster.add_worker(1)
print("joined", flush=True)
sys.stdin.read()
