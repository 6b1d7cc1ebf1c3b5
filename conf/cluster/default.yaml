host: 127.0.0.1           # where the HTTP API and the line protocol listen
line_port: null           # a TCP port turns the line protocol on
detector_replicas: 1
detector_threads: 1       # for each replica
detector_gpus: null       # for each replica; null shares out the GPUs that there are
deadline_s: 0.4           # live, frames are dropped rather than answered later than this
