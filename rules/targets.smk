rule download:
    """Only fetch what the settings need."""
    input:
        bench.list_downloads,


rule publish:
    """Copy a target, and the files that go with it, from work/ to results/."""
    input:
        bench.sources,
    output:
        "results/{target}",
    params:
        listing=bench.listing,
    localrule: True
    shell:
        "{sys.executable:q} -m reconbench.stages.publish {params.listing:q}"


onstart:
    bench.invocation.start()


onsuccess:
    bench.invocation.end("FINISHED", log)


onerror:
    bench.invocation.end("FAILED", log)
