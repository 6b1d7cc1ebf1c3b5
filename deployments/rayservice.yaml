# A plant of two belts and two GPU workers on KubeRay 1.7. It needs the image of deployments/Dockerfile, and three
# volume claims: hsirgb-site, which holds the site as `site`, and one for each belt's history.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: hsirgb
spec:
  # A second cluster beside the first would find the cameras taken.
  upgradeStrategy: {type: None}
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    logging_config: {enable_access_log: false}
    applications:
      - name: hsirgb
        import_path: hsirgb.cluster.serving:application
        args:
          site: /var/lib/hsirgb/site
          overrides: [cluster.detector_replicas=2, cluster.detector_gpus=0.25]
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "1", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - &node
              name: ray
              image: hsirgb:0.1.0
              env:
                - {name: RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER, value: "1"}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: "file:///dev/null"}
              resources:
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: state, mountPath: /var/lib/hsirgb}
          volumes:
            - {name: state, persistentVolumeClaim: {claimName: hsirgb-site}}
    workerGroupSpecs:
      - groupName: north
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        labels: {hsirgb.node: north}
        rayStartParams: {}
        template:
          spec:
            nodeSelector: {hsirgb.node: north}
            securityContext: {fsGroup: 1000}
            containers: [*node]
            volumes:
              - {name: state, persistentVolumeClaim: {claimName: hsirgb-north}}
      - groupName: south
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        labels: {hsirgb.node: south}
        rayStartParams: {}
        template:
          spec:
            nodeSelector: {hsirgb.node: south}
            securityContext: {fsGroup: 1000}
            containers: [*node]
            volumes:
              - {name: state, persistentVolumeClaim: {claimName: hsirgb-south}}
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - <<: *node
                resources:
                  limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: "1"}
                volumeMounts: []
