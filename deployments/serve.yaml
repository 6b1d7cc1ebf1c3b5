# `serve run deployments/serve.yaml`, on the head of a running Ray cluster that has the site on its disk.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1         # the address that the robots reach
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: hsirgb
    import_path: hsirgb.cluster.serving:application
    args:
      site: /var/lib/hsirgb/site
      overrides: [cluster.detector_replicas=2]
