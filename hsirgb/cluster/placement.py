"""Which node each actor goes to."""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hsirgb.errors import InputError
from hsirgb.site.plant import Belt
from hsirgb.site.settings import Settings

NODE_LABEL = "hsirgb.node"
HEAD = {"node:__internal_head__": 0.001}
GPU_SHARE = 0.25


def this_node() -> dict[str, str]:
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def require_head() -> None:
    """The API and the keeper run on the head, and read the site there."""
    here = ray.get_runtime_context().get_node_id()
    if not any(node["NodeID"] == here and HEAD.keys() <= node["Resources"].keys() for node in ray.nodes()):
        raise InputError("run `hsirgb serve` on the cluster's head node, with the site on its disk")


def belt_options(belt: Belt) -> dict[str, Any]:
    """A belt with no node of its own stays with the site."""
    return {"label_selector": {NODE_LABEL: belt.node} if belt.node else this_node()}


def detector_options(settings: Settings, number: int) -> dict[str, Any]:
    """Replicas take the nodes in turn, so that the loss of one leaves a peer.

    Ray's own spreading would put a replica that is made again beside its peer as often as not.
    """
    cluster, gpus = settings.cluster, settings.cluster.detector_gpus
    if gpus is None:
        gpus = GPU_SHARE if settings.detector.runtime != "openvino" and ray.cluster_resources().get("GPU") else 0
    where = {NODE_LABEL: f"in({','.join(cluster.detector_nodes)})"} if cluster.detector_nodes else None
    fit = sorted(
        (node["Labels"].get(NODE_LABEL, ""), node["NodeManagerAddress"], node["NodeID"])
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("GPU", 0) >= gpus
    )
    ids = [node_id for label, _, node_id in fit if not where or label in cluster.detector_nodes]
    own = NodeAffinitySchedulingStrategy(ids[number % len(ids)], soft=True, _spill_on_unavailable=True) if ids else None
    return {"num_gpus": gpus, "label_selector": where, "scheduling_strategy": own}
