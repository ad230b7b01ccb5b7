"""One file per method. Each is imported only when it is used, and so keys only its own jobs."""

import importlib

from reconbench.methods.base import Method
from reconbench.methods.plugins import plugged_in

METHODS = {
    "sketch": "reconbench.methods.sketch:Sketch",
    "genre": "reconbench.methods.genre:GenRe",
    "marrnet": "reconbench.methods.marrnet:MarrNet",
    "onet": "reconbench.methods.onet:ONet",
    "disn": "reconbench.methods.disn:Disn",
    "sdfnet": "reconbench.methods.sdfnet:SdfNet",
    "gin": "reconbench.methods.gin:Gin",
    "gin-few-shot": "reconbench.methods.gin_few_shot:FewShotGin",
    "onet-3d": "reconbench.methods.onet_3d:ONet3d",
    "convonet": "reconbench.methods.convonet:ConvONet",
    "ifnet": "reconbench.methods.ifnet:IfNet",
    # Under a name of its own, it takes none of the settings that tune `ifnet`.
    "ifnet-published": "reconbench.methods.ifnet:IfNet",
    "curriculum": "reconbench.methods.curriculum:Curriculum",
    "xnerf": "reconbench.methods.xnerf:XNerf",
    "dvgo": "reconbench.methods.dvgo:Dvgo",
}


def module_of(name: str) -> str:
    """Return the method's `module:Class`, or a plugin's file, for a job's `modules`."""
    return METHODS[name] if name in METHODS else plugged_in(name)[1]


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        return plugged_in(name)[0]
    module_name, _, class_name = METHODS[name].partition(":")
    return getattr(importlib.import_module(module_name), class_name)
