# Compute nodes are often offline.
localrules:
    fetch,
    weights,
    fetch_scenes,
    fetch_lpips,


# The data set, into the cache that all projects share.
use rule job as fetch with:
    output:
        bench.output("fetch"),


# Pretrained weights from the model hub.
use rule job as weights with:
    output:
        bench.output("weights"),


# X-NeRF's scenes, into the same cache.
use rule job as fetch_scenes with:
    output:
        bench.output("fetch_scenes"),


# The weights of LPIPS.
use rule job as fetch_lpips with:
    output:
        bench.output("fetch_lpips"),
