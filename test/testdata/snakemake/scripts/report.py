import os

from reading import read

with open(snakemake.output[0], "w") as out:
    print(snakemake.params.title, file=out)
    out.writelines(map(read, snakemake.input))
    print(os.path.exists("data"), file=out)
