rule job:
    input:
        bench.inputs,
    output:
        "work/{stage,of no stage}/{job}",  # each rule that uses this one names its own
    wildcard_constraints:
        job="[^/]+",
    params:
        command=bench.command,
    resources:
        nodes=1,  # or several GPUs might be granted on several
        **bench.resources(),
    conda:
        bench.environment
    shell:
        "{params.command}"
