# A Snakemake 7 profile that runs each job in a Lull pool. See docs/recipes.md.

# Flags of `lull submit` that follow this name apply to every job.
cluster: lull-submit
cluster-status: lull-status
cluster-cancel: lull-cancel
jobs: 100

# Snakemake's default of 1000 MB would become a hard limit on every rule.
default-resources: mem_mb=0

# Otherwise the run after a Ctrl-C would wait for the cancelled jobs, and fail.
rerun-incomplete: true
