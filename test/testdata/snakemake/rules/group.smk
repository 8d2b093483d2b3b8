rule first:
    input: "../outside.txt"
    output: "../results/first.txt"
    log: "../logs/first.log"
    benchmark: "../logs/first.tsv"
    group: "pair"
    shell: "cp {input} {output}; echo $LULL_JOB >{log}"

rule second:
    input: "../results/first.txt"
    output: "../results/new/grouped.txt"
    group: "pair"
    run:
        with open(output[0], "w") as out:
            print(open(input[0]).read().strip(), len(SAMPLES), os.environ["LULL_JOB"], file=out)
