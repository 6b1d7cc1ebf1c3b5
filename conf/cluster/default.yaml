host: 127.0.0.1           # where the HTTP API listens
detector_replicas: 1
detector_threads: 1       # for each replica
detector_gpus: null       # for each replica; null shares out the GPUs that there are
deadline_s: 0.4           # live, frames are dropped rather than answered later than this
