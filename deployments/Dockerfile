# From the repository's root: docker build --file deployments/Dockerfile --tag hsirgb .
FROM python:3.14-slim-trixie

# KubeRay's probes use wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /source/
COPY conf /source/conf
COPY hsirgb /source/hsirgb
RUN pip install --no-cache-dir '/source[genicam]'

# Without this file, a Ray head asks cloud metadata addresses who it is.
RUN useradd --create-home --uid 1000 hsirgb && echo '{}' > /home/hsirgb/ray_bootstrap_config.yaml \
    && install --directory --owner hsirgb /var/lib/hsirgb
USER 1000
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=file:///dev/null \
    RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 \
    RAY_worker_niceness=0 \
    RAY_task_events_report_interval_ms=0 \
    RAY_SERVE_PROXY_HEALTH_CHECK_PERIOD_S=0.5 \
    RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S=50 \
    OPENVINO_TELEMETRY_OPTOUT=1 \
    NUMBA_CACHE_DIR=/home/hsirgb/.cache/numba

VOLUME /var/lib/hsirgb
EXPOSE 8000
CMD ["hsirgb", "serve", "/var/lib/hsirgb/site", "cluster.host=0.0.0.0"]
