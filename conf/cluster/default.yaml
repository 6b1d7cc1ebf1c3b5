host: 127.0.0.1           # where the HTTP API and the line protocol listen
line_port: null           # a TCP port turns the line protocol on
address: null             # a running Ray cluster to join, such as auto; null starts a private one
detector_replicas: 1      # for each model; `hsirgb scale` changes it while the plant runs
detector_threads: 1       # for each replica
detector_gpus: null       # for each replica; null takes a quarter of a GPU if the cluster has any
detector_nodes: []        # the hsirgb.node labels of the nodes that may run replicas; empty allows any
detector_batch: 8         # on torch, the most waiting frames that a replica takes at once, from any belts
frame_step_mm: 10         # a frame after less travel than this shows nothing new, and is skipped
deadline_s: 0.4           # live, frames are dropped rather than answered later than this
